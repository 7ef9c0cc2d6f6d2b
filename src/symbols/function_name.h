#pragma once

#include <string>
#include <string_view>

namespace gpuwhy::symbols {

// A symbol as its author would name the function: "Solver::step", without return type, template arguments,
// parameters, anonymous namespaces, or the suffix of a compiler's clone.
std::string function_name(std::string_view symbol);

}  // namespace gpuwhy::symbols
