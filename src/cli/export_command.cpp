#include <fmt/core.h>

#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/input.h"
#include "cli/terminal.h"
#include "recording/convert.h"
#include "render/json_writer.h"

namespace gpuwhy::cli {

int export_command(const ExportArguments& arguments) {
  const model::Job job = open_input(arguments.paths);
  const recording::Converted converted = recording::convert(job, arguments.output);
  if (arguments.format == "json") {
    render::JsonWriter json;
    json.object([&] {
      json.member("path", converted.folder.string());
      json.member("ranks", converted.ranks);
      json.member("events", converted.events);
      json.member("warnings", converted.warnings);
    });
    write_output("", json.finish());
    return 0;
  }
  for (const std::string& warning : converted.warnings) say(warning);
  write_output("", printable(fmt::format(
                       "Wrote {} of {}. To read them: gpuwhy report {}", count_of(converted.events, "event"),
                       count_of(converted.ranks, "rank"), shell_word(converted.folder.string()))) +
                       "\n");
  return 0;
}

}  // namespace gpuwhy::cli
