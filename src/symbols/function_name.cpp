#include "symbols/function_name.h"

#include <cxxabi.h>

#include <cstdlib>
#include <memory>

namespace gpuwhy::symbols {
namespace {

// The demangler's time and stack grow faster than its input.
constexpr size_t kLongestMangled = 4096;

// The length of "operator<<" and the like at the start of `text`, whose brackets enclose nothing.
size_t operator_length(std::string_view text) {
  constexpr std::string_view kWord = "operator";
  if (!text.starts_with(kWord)) return 0;
  const std::string_view rest = text.substr(kWord.size());
  if (rest.starts_with("()") || rest.starts_with("[]")) return kWord.size() + 2;
  if (rest.starts_with(' ')) return kWord.size() + 1;
  const size_t signs = std::min(rest.find_first_not_of("<>=-+*/%&|^!~,"), rest.size());
  return signs == 0 ? 0 : kWord.size() + signs;
}

std::string without_types(std::string_view text) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string name;
  int depth = 0;
  for (size_t step = 1; !text.empty(); text.remove_prefix(step)) {
    const char first = text[0];
    const size_t sign = operator_length(text);
    step = text.starts_with(kAnonymous) ? kAnonymous.size() : text.starts_with("->") ? 2 : sign;
    if (depth == 0) name += text.substr(0, sign);
    if (step > 0) continue;
    step = 1;
    if (first == '<' || first == '(' || first == '[') {
      ++depth;
    } else if (first == '>' || first == ')' || first == ']') {
      --depth;
    } else if (depth == 0 && first != ' ') {
      name += first;
    } else if (depth == 0) {
      // A space comes before a qualifier, inside "operator< <T>" or "{unnamed type}", or after the return
      // type.
      const std::string_view next = text.substr(1);
      if (next.starts_with("const") || next.starts_with('&')) {
        step = std::min(text.find(':'), text.size());
      } else if (!next.starts_with('<') && !next.starts_with("type#")) {
        name.clear();
      }
    }
  }
  return name;
}

}  // namespace

std::string function_name(std::string_view symbol) {
  for (const char* suffix : {"@", ".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm."}) {
    symbol = symbol.substr(0, symbol.find(suffix));
  }
  constexpr std::string_view kFortranModule = "_MOD_";
  if (const size_t at = symbol.find(kFortranModule); symbol.starts_with("__") && at != symbol.npos) {
    return std::string(symbol.substr(at + kFortranModule.size()));
  }
  if (!symbol.starts_with("_Z") || symbol.size() > kLongestMangled) return std::string(symbol);
  const std::string mangled(symbol.substr(0, symbol.find('.')));
  const std::unique_ptr<char, void (*)(void*)> plain(
      abi::__cxa_demangle(mangled.c_str(), nullptr, nullptr, nullptr), std::free);
  const std::string name = plain ? without_types(plain.get()) : "";
  return name.empty() ? mangled : name;
}

}  // namespace gpuwhy::symbols
