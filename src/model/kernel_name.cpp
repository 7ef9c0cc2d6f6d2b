#include "model/kernel_name.h"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

namespace gpuwhy::model {

std::string plain_kernel_name(std::string_view name) {
  // The demangler's time and stack grow faster than its input.
  constexpr size_t kLongestMangled = 4096;
  for (const std::string_view suffix : {" [clone .kd]", " (.kd)", ".kd"}) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  }
  std::string text(name);
  if (!name.starts_with("_Z") || name.size() > kLongestMangled) return text;
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(text.c_str(), nullptr, nullptr, nullptr), std::free);
  return plain ? plain.get() : text;
}

}  // namespace gpuwhy::model
