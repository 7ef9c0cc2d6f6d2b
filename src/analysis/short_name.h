#pragma once

#include <string>
#include <string_view>

namespace gpuwhy::analysis {

// A C++ kernel's name in at most `width` characters, safe for a terminal. It is demangled, and then gives up
// what says least first: return type and parameters, namespaces, lambdas, numbers and built-in types.
std::string short_kernel_name(std::string_view name, size_t width);

}  // namespace gpuwhy::analysis
