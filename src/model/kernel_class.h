#pragma once

#include <cstdint>
#include <string_view>

namespace gpuwhy::model {

// Which part of a GPU's time a kernel counts toward. AMD's runtime does some copies with kernels.
enum class KernelClass : uint8_t { compute, communication, copy };

KernelClass classify_kernel(std::string_view name);

}  // namespace gpuwhy::model
