#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/input.h"
#include "cli/terminal.h"
#include "render/json_report.h"
#include "render/text_report.h"
#include "wire/block.h"

namespace gpuwhy::cli {
namespace {

void refuse_to_overwrite_input(const ReportArguments& arguments) {
  std::error_code ignored;
  bool is_input = Path(arguments.output).extension() == wire::kRecordingSuffix;
  for (const std::string& path : arguments.paths) {
    is_input = is_input || std::filesystem::equivalent(path, arguments.output, ignored);
  }
  if (is_input) {
    throw Error("-o {} would overwrite the report's own input; choose another name", arguments.output);
  }
}

}  // namespace

int report_command(const ReportArguments& arguments) {
  refuse_to_overwrite_input(arguments);
  const analysis::Report report = analysis::analyse(open_input(arguments.paths));
  render::TextOptions options =
      arguments.output.empty() ? text_options_for(STDOUT_FILENO) : render::TextOptions{};
  options.rows = arguments.top;
  write_output(arguments.output, arguments.format == "json" ? render::json_report(report)
                                                            : render::text_report(report, options));
  return 0;
}

}  // namespace gpuwhy::cli
