#include "import/runtime_calls.h"

#include "base/text.h"

namespace gpuwhy::import {

model::CallKind kind_of_call(std::string_view name) {
  using model::CallKind;
  // Freeing device memory waits for the whole device.
  if (contains(name, "Synchronize") || name == "cudaFree" || name == "hipFree" || name == "cuMemFree_v2") {
    return CallKind::wait;
  }
  if (contains(name, "Memcpy") && !contains(name, "Graph")) {
    return contains(name, "Async") ? CallKind::launch : CallKind::wait;
  }
  if (contains(name, "Launch") || (contains(name, "Memset") && !contains(name, "Graph"))) {
    return CallKind::launch;
  }
  if (contains(name, "ModuleLoad") || contains(name, "LibraryLoad")) return CallKind::compile;
  return CallKind::other;
}

}  // namespace gpuwhy::import
