#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace gpuwhy {

// A failure that the user can act on. The message names the file, the cause and the next step.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

inline std::string system_message(int error_number) {
  return std::generic_category().message(error_number);
}

}  // namespace gpuwhy
