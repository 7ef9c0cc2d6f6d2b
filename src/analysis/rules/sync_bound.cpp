#include "analysis/rules/rule.h"

namespace gpuwhy::analysis {

// The cost is the idle time that follows each wait. Time inside the wait, while the GPU works, is no loss.
std::optional<Finding> sync_bound(const GpuSummary& gpu) {
  constexpr int64_t kLeastWaits = 10;
  const IdleShare& sync = gpu.idle(IdleCause::sync);
  if (sync.gaps < kLeastWaits || !matters(sync.net_ns(), gpu)) return std::nullopt;
  const std::string call = sync.wait.name.empty() ? "a blocking call" : kernel_in_prose(sync.wait.name);
  const std::string communication =
      sync.communication_ns > sync.ns / 5
          ? fmt::format(" Of that, the host spent {} communicating.", format_duration(sync.communication_ns))
          : "";
  return Finding{
      .id = "sync-bound",
      .title = "The host waits for the GPU so often that the queue keeps running dry",
      .evidence = fmt::format(
          "The queue emptied {} times for {}, because the host blocked in {}. Getting the GPU going "
          "again took {} each time, {} in all.{}",
          format_count(sync.gaps), count_of(gpu.kernel_count, "kernel"), call,
          format_duration(sync.net_ns() / sync.gaps), cost_in_span(sync.net_ns(), gpu),
          communication + observer_effect(sync, gpu)),
      .fix = fmt::format(
          "Take {} out of the loop: enqueue many kernels, and wait only when the host needs a result. Fetch "
          "small results (a residual, loss.item()) every N steps.",
          call),
      .cost_ns = sync.net_ns()};
}

}  // namespace gpuwhy::analysis
