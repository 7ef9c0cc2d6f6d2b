#include "analysis/rules/rule.h"

namespace gpuwhy::analysis {

// Among the GPUs that one rank gives real work to. One that it merely touches is no part of the split.
std::optional<Finding> uneven_gpus(const RankSummary& rank) {
  const auto less_busy = [](const GpuSummary& a, const GpuSummary& b) { return a.busy_ns() < b.busy_ns(); };
  const auto busiest = std::max_element(rank.gpus.begin(), rank.gpus.end(), less_busy);
  const GpuSummary* idlest = nullptr;
  int64_t total_ns = 0;
  int64_t count = 0;
  for (const GpuSummary& gpu : rank.gpus) {
    if (gpu.busy_ns() < busiest->busy_ns() / 100) continue;
    if (idlest == nullptr || less_busy(gpu, *idlest)) idlest = &gpu;
    total_ns = saturating_add(total_ns, gpu.busy_ns());
    ++count;
  }
  if (count < 2 || idlest->busy_ns() >= busiest->busy_ns() / 2) return std::nullopt;
  const int64_t cost_ns = busiest->busy_ns() - total_ns / count;
  if (!matters(cost_ns, *busiest)) return std::nullopt;
  return Finding{
      .id = "uneven-gpus",
      .title = "The work is spread unevenly over the GPUs",
      .evidence = fmt::format(
          "Device {} was busy for {}, and device {} for only {}. An even split would take {} less.",
          busiest->device.ordinal, format_duration(busiest->busy_ns()), idlest->device.ordinal,
          format_duration(idlest->busy_ns()), format_duration(cost_ns)),
      .fix = "Split the work by each device's speed, or leave out the GPU that is hardly used.",
      .cost_ns = cost_ns};
}

}  // namespace gpuwhy::analysis
