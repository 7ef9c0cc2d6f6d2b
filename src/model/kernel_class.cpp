#include "model/kernel_class.h"

#include "base/text.h"

namespace gpuwhy::model {

KernelClass classify_kernel(std::string_view name) {
  if (name.starts_with("__amd_rocclr_copyBuffer") || name.starts_with("MEMORY_COPY_")) {
    return KernelClass::copy;
  }
  const std::string lower = lower_case(name);
  for (const char* library : {"nccl", "rccl", "cross_device_reduce"}) {
    if (contains(lower, library)) return KernelClass::communication;
  }
  return KernelClass::compute;
}

}  // namespace gpuwhy::model
