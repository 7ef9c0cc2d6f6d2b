#include "analysis/rules/rules.h"

#include <set>

#include "analysis/rules/rule.h"

namespace gpuwhy::analysis {
namespace {

constexpr Rule kRules[] = {copy_bound,   exposed_comm, gpu_idle,  hot_kernel,
                           launch_bound, slow_startup, sync_bound};
constexpr size_t kMostFindings = 5;

// A GPU that a rank hardly uses is idle by design, and says nothing about the rank's speed.
std::vector<const GpuSummary*> main_gpus(const RankSummary& rank) {
  int64_t busiest_ns = 0;
  for (const GpuSummary& gpu : rank.gpus) busiest_ns = std::max(busiest_ns, gpu.busy_ns());
  std::vector<const GpuSummary*> gpus;
  for (const GpuSummary& gpu : rank.gpus) {
    if (gpu.busy_ns() >= busiest_ns / 2) gpus.push_back(&gpu);
  }
  return gpus;
}

// Ranks run side by side, so the job loses what its worst rank loses, not the sum.
std::optional<Finding> apply(Rule rule, const std::vector<RankSummary>& ranks) {
  std::optional<Finding> worst;
  const RankSummary* worst_rank = nullptr;
  std::set<int64_t> at_fault[2];
  for (const RankSummary& rank : ranks) {
    for (const GpuSummary* gpu : main_gpus(rank)) {
      std::optional<Finding> finding = rule(*gpu);
      if (!finding) continue;
      if (rank.number) at_fault[finding->severity == Severity::info ? 0 : 1].insert(*rank.number);
      if (worst &&
          std::pair(finding->severity, finding->cost_ns) <= std::pair(worst->severity, worst->cost_ns))
        continue;
      worst = std::move(finding);
      worst_rank = &rank;
    }
  }
  if (!worst) return std::nullopt;
  const std::set<int64_t>& numbers = at_fault[worst->severity == Severity::info ? 0 : 1];
  worst->ranks.assign(numbers.begin(), numbers.end());
  if (ranks.size() > 1 && worst_rank->number) {
    worst->evidence = fmt::format("Rank {}{}: {}", *worst_rank->number,
                                  numbers.size() > 1 ? ", the worst" : "", worst->evidence);
  }
  return worst;
}

std::string verdict_without_work(const Report& report) {
  if (report.imported())
    return "This trace has no kernels or copies. Was ProfilerActivity.CUDA among the profiler's activities?";
  if (report.run.sources_wanted.empty() && !report.run.arguments.empty()) {
    return "Nothing was traced (--trace none). Compare this wall time with a traced run's to see what "
           "tracing costs.";
  }
  return "No GPU work was recorded. `gpuwhy run` sees OpenCL kernels; for CUDA or HIP, give `gpuwhy report` "
         "a PyTorch profiler trace.";
}

}  // namespace

std::vector<Finding> find_causes(const std::vector<RankSummary>& ranks) {
  std::vector<Finding> findings;
  for (const Rule rule : kRules) {
    if (auto finding = apply(rule, ranks)) findings.push_back(std::move(*finding));
  }
  const auto is_note = [](const Finding& finding) { return finding.severity == Severity::info; };
  if (!std::all_of(findings.begin(), findings.end(), is_note)) std::erase_if(findings, is_note);
  std::stable_sort(findings.begin(), findings.end(),
                   [](const Finding& a, const Finding& b) { return a.cost_ns > b.cost_ns; });
  findings.resize(std::min(findings.size(), kMostFindings));
  return findings;
}

std::string verdict_on(const Report& report) {
  constexpr int kHealthyPercent = 75;
  const GpuSummary* worst = nullptr;
  const auto computing = [](const GpuSummary* gpu) {
    return static_cast<double>(gpu->compute_ns) / static_cast<double>(std::max<int64_t>(gpu->steady_ns(), 1));
  };
  for (const RankSummary& rank : report.ranks) {
    for (const GpuSummary* gpu : main_gpus(rank)) {
      if (worst == nullptr || computing(gpu) < computing(worst)) worst = gpu;
    }
  }
  if (worst == nullptr) return verdict_without_work(report);

  const bool warned = !report.findings.empty() && report.findings[0].severity != Severity::info;
  int64_t measured_ns = warned ? worst->span_ns : worst->steady_ns();
  // A cost that is larger than the span lies outside it.
  if (warned && report.findings[0].cost_ns > measured_ns) measured_ns = worst->life_ns();
  const std::string figure =
      fmt::format("{} computed for {} of {}{}", report.devices.size() > 1 ? "least busy GPU" : "GPU",
                  format_share(worst->compute_ns, measured_ns), format_duration(measured_ns),
                  measured_ns < worst->span_ns ? " (set-up aside)" : "");
  if (warned) return fmt::format("The {}. What held it back:", figure);
  if (worst->steady_ns() < 2 * kLeastCostNs)
    return fmt::format("Too little GPU work to judge: the {}.", figure);
  if (computing(worst) * 100 < kHealthyPercent)
    return fmt::format("The {}, but no one cause stands out.", figure);
  const model::Ending& ending = report.run.ending;
  const bool ended_well =
      report.imported() || (ending.status == model::Status::exited && ending.exit_code == 0);
  return fmt::format("{}: the {}.", ended_well ? "Healthy" : "Not slow, as far as it got", figure);
}

}  // namespace gpuwhy::analysis
