#include "analysis/rules/rule.h"

namespace gpuwhy::analysis {

std::optional<Finding> exposed_comm(const GpuSummary& gpu) {
  if (!matters(gpu.exposed_comm_ns, gpu)) return std::nullopt;
  const Stats& stats = gpu.top_collective_stats;
  return Finding{.id = "exposed-comm",
                 .title = "Communication is not hidden behind compute",
                 .evidence = fmt::format(
                     "Collectives ran with no other kernel beside them for {}. The largest is {}: {} in {}.",
                     cost_in_span(gpu.exposed_comm_ns, gpu), kernel_in_prose(gpu.top_collective),
                     count_of(stats.calls, "run"), format_duration(stats.total_ns)),
                 .fix =
                     "A collective's time includes waiting for the last rank, so first compare the ranks' "
                     "compute and idle "
                     "times. If they are even, overlap communication with compute (async_op=True, DDP "
                     "buckets) or send less.",
                 .cost_ns = gpu.exposed_comm_ns};
}

}  // namespace gpuwhy::analysis
