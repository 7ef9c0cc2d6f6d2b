#include "analysis/rules/rule.h"

namespace gpuwhy::analysis {

std::optional<Finding> launch_bound(const GpuSummary& gpu) {
  // Some gap between kernels is unavoidable, so this rule asks for more than the others.
  constexpr int kLeastPercent = 20;
  constexpr int64_t kLeastGaps = 20;
  const IdleShare& launch = gpu.idle(IdleCause::launch);
  if (launch.gaps < kLeastGaps || gpu.kernel_count < kLeastGaps ||
      !matters(launch.net_ns(), gpu, kLeastPercent))
    return std::nullopt;
  return Finding{
      .id = "launch-bound",
      .title = "Kernels are too short to cover the cost of launching them",
      .evidence =
          fmt::format("The median of {} lasts {}, and {} of {} on average lie between them: {} in all.{}",
                      count_of(gpu.kernel_count, "kernel"), format_duration(gpu.median_kernel_ns),
                      count_of(launch.gaps, "gap"), format_duration(launch.net_ns() / launch.gaps),
                      cost_in_span(launch.net_ns(), gpu), observer_effect(launch, gpu)),
      .fix = gpu.imported ? "Launch fewer, larger kernels: raise the batch size, fuse operators "
                            "(torch.compile), or replay the "
                            "step as a CUDA or HIP graph."
                          : "Launch fewer, larger kernels: cover more of the data in each launch, "
                            "fuse neighbouring kernels, or replay the step as a CUDA or HIP graph.",
      .cost_ns = launch.net_ns()};
}

}  // namespace gpuwhy::analysis
