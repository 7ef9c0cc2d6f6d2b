#pragma once

#include <string>
#include <string_view>

namespace gpuwhy::model {

// As it stands in the source: without AMD's ".kd", and demangled if the demangler can.
std::string plain_kernel_name(std::string_view name);

}  // namespace gpuwhy::model
