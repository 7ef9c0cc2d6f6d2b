#include "collect/hooks/hooks.h"
#include "wire/variables.h"

namespace gpuwhy::collect {

// None of ROCm's own variables is set: each can abort a process whose ROCm or files differ from what we see
// here. The preloaded agent decides in the process; see agent/hip/loading.cpp.
void hook_hip(uint32_t sources, const Path& agent, Environment& environment) {
  if ((sources & wire::kHip) == 0 || !fits_in_list(agent, ": ", "HIP")) return;
  append_to_list(environment, "LD_PRELOAD", agent);
  append_to_list(environment, "ASAN_OPTIONS", "verify_asan_link_order=0");
}

}  // namespace gpuwhy::collect
