#include "collect/hooks/hooks.h"

#include <fmt/core.h>

#include "base/text.h"

namespace gpuwhy::collect {

void append_to_list(Environment& environment, const char* name, const std::string& item) {
  std::string& list = environment[name];
  if (!contains(list, item)) list += (list.empty() ? "" : ":") + item;
}

bool fits_in_list(const std::string& library, const char* separators, const char* source) {
  if (library.find_first_of(separators) == std::string::npos) return true;
  say(fmt::format("{} is not traced, because the path {} has a space or a colon; install gpuwhy elsewhere",
                  source, library));
  return false;
}

bool take_variable(Environment& environment, const char* name, const Path& library, const char* source) {
  std::string& tool = environment[name];
  if (!tool.empty() && Path(tool).filename() != library.filename()) {
    say(fmt::format("{} is not traced, because {} names another tool, {}", source, name, tool));
    return false;
  }
  tool = library;
  return true;
}

}  // namespace gpuwhy::collect
