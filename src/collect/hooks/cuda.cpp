#include "collect/hooks/hooks.h"
#include "wire/variables.h"

namespace gpuwhy::collect {

void hook_cuda(uint32_t sources, const Path& agent, Environment& environment) {
  if ((sources & wire::kCuda) != 0) take_variable(environment, "CUDA_INJECTION64_PATH", agent, "CUDA");
}

}  // namespace gpuwhy::collect
