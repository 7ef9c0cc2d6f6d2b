// The rules that go by samples. They look at devices, which ranks may share, and need no traced work.
#include "analysis/rules/rule.h"
#include "analysis/rules/rules.h"
#include "base/text.h"

namespace gpuwhy::analysis {
namespace {

constexpr int64_t kLeastSampledNs = kSecond;

struct Subject {
  const Report& report;
  const DeviceSummary& device;
  const SampledGpu& gpu;
  const DeviceLoad& load;

  std::string name() const {
    return fmt::format("GPU {}{}{}", gpu.device.pci.empty() ? gpu.device.uuid : gpu.device.pci,
                       gpu.device.partition ? fmt::format(" partition {}", *gpu.device.partition) : "",
                       report.nodes.size() > 1 ? " of " + printable(device.host) : "");
  }
};

int64_t part_of(int64_t ns, double share) {
  return static_cast<int64_t>(static_cast<double>(ns) * std::clamp(share, 0.0, 1.0));
}

bool has_lower_cap_than_its_like(const Subject& subject) {
  return std::ranges::any_of(subject.report.devices, [&](const DeviceSummary& other) {
    return other.sampled && other.sampled->device.name == subject.gpu.device.name &&
           subject.load.power_cap_w && other.sampled->load.power_cap_w > 1.1 * *subject.load.power_cap_w;
  });
}

// The cost supposes that the work's speed follows the clock, so it is an upper bound.
std::optional<Finding> slowed(const Subject& subject, const Slowdown& slowdown, double usual_hz,
                              Severity severity, std::string fix) {
  constexpr int kLeastPercent = 5;
  const double clock_hz = slowdown.clock_hz.mean().value_or(0);
  if (slowdown.clock_hz.ns < kLeastSampledNs || clock_hz <= 0 || clock_hz >= usual_hz) return std::nullopt;
  const int64_t cost_ns = part_of(slowdown.clock_hz.ns, 1 - clock_hz / usual_hz);
  if (cost_ns < subject.load.busy_ns / 100 * kLeastPercent || cost_ns < subject.load.sampled_ns() / 100 * 3) {
    return std::nullopt;
  }
  const std::string reasons = join(split(throttle_keys(slowdown.reasons), ','), ", ");
  std::string state;
  if ((slowdown.reasons & kThrottleThermal) != 0 && subject.load.peak_temperature_c) {
    state = fmt::format(" It reached {:.0f} C.", *subject.load.peak_temperature_c);
  } else if ((slowdown.reasons & kThrottlePower) != 0 && subject.load.power_cap_w) {
    state = fmt::format(" Its cap is {:.0f} W.", *subject.load.power_cap_w);
  }
  return Finding{.id = "throttled",
                 .severity = severity,
                 .title = fmt::format("A GPU was throttled ({})", reasons),
                 .evidence = fmt::format(
                     "{} ran at {:.0f} MHz in place of {:.0f} MHz for {} of its busy {}, which cost up "
                     "to {}.{}",
                     subject.name(), clock_hz / 1e6, usual_hz / 1e6, format_duration(slowdown.clock_hz.ns),
                     format_duration(subject.load.busy_ns), format_duration(cost_ns), state),
                 .fix = std::move(fix),
                 .cost_ns = cost_ns};
}

// Running at the power cap is what a well-used GPU does, so that alone is no finding.
std::optional<Finding> throttled(const Subject& subject) {
  const DeviceLoad& load = subject.load;
  const double highest_hz = load.max_clock_hz.value_or(0);
  const double healthy_hz =
      load.healthy_clock_hz.ns >= kLeastSampledNs / 2 ? load.healthy_clock_hz.mean().value_or(0) : highest_hz;
  if (auto finding = slowed(subject, load.by_fault, healthy_hz, Severity::warning,
                            (load.by_fault.reasons & kThrottleThermal) != 0
                                ? "Have this GPU's cooling checked, and run on another until then."
                                : "Have the node's power supply and cooling checked, and run on another "
                                  "until then.")) {
    return finding;
  }
  if (auto finding =
          slowed(subject, load.by_low_cap, highest_hz,
                 has_lower_cap_than_its_like(subject) ? Severity::warning : Severity::info,
                 "If the power cap was lowered, ask for it to be raised. Small cards run like this "
                 "by design.")) {
    return finding;
  }
  return slowed(
      subject, load.by_setting, highest_hz, Severity::info,
      "If the clocks were not set on purpose (Slurm's --gpu-freq, nvidia-smi -ac or -lgc), reset them.");
}

bool memory_kept_growing(const DeviceLoad& load) {
  constexpr double kLeastGrowth = 0.01;
  const auto peak_by = [&](int64_t quarter) {
    double peak = 0;
    for (const auto& [ns, share] : load.memory_peaks) {
      if (ns <= load.last_ns - load.sampled_ns() / 4 * (4 - quarter)) peak = share;
    }
    return peak;
  };
  for (int64_t quarter = 2; quarter <= 4; ++quarter) {
    if (peak_by(quarter) < peak_by(quarter - 1) + kLeastGrowth) return false;
  }
  return load.sampled_ns() >= 2 * kLeastSampledNs;
}

// Frameworks fill the memory on purpose, with caches and pools. It takes a second sign to make that a fault.
std::optional<Finding> memory_nearly_full(const Subject& subject) {
  constexpr int64_t kManyFailures = 10;  // libraries try a few sizes of workspace
  const DeviceLoad& load = subject.load;
  if (load.last_full_ns == 0) return std::nullopt;
  int64_t failed = 0;
  for (const auto& [name, stats] : subject.report.api) {
    const std::string call = lower_case(name);
    if ((contains(call, "alloc") && !contains(call, "host")) || contains(call, "memcreate")) {
      failed = saturating_add(failed, stats.failed);
    }
  }
  // A shell or a server that was told to stop exits with 128 and the signal's number.
  const int64_t code = subject.report.run.ending.exit_code.value_or(0);
  const bool died_full = code > 0 && code < 128 && load.last_ns - load.last_full_ns < 5 * kSecond;
  const bool many = failed >= kManyFailures || (failed > 0 && died_full);
  if (!many && !died_full && !memory_kept_growing(load)) return std::nullopt;
  const auto bytes = [](std::optional<double> value) {
    return format_bytes(static_cast<int64_t>(value.value_or(0)));
  };
  return Finding{
      .id = "memory-nearly-full",
      .severity = many ? Severity::warning : Severity::info,
      .title = "A GPU's memory was nearly full",
      .evidence = fmt::format("{} had {} of {} in use, and {}.{}", subject.name(),
                              bytes(load.peak_memory_bytes), bytes(load.memory_total_bytes),
                              many        ? count_of(failed, "allocation") + " failed"
                              : died_full ? "the job failed soon after"
                                          : "that grew until the end",
                              subject.gpu.others ? " Other programs used it too." : ""),
      .fix = many || died_full
                 ? "Use smaller batches or more GPUs. An allocator that runs out frees its cache and "
                   "tries again, which stalls the GPU."
                 : "Look for buffers that are kept from step to step; a longer run may fail."};
}

// Utilisation says only that some kernel ran. Low power is the weaker sign, and counts where SMs are not
// seen.
std::optional<Finding> hollow_utilization(const Subject& subject) {
  const DeviceLoad& load = subject.load;
  const bool by_sm = load.saturated_with_sm_ns >= load.saturated_ns / 2;
  const TimeMean& low = by_sm ? load.low_sm_active : load.low_power_w;
  if (low.ns < 2 * kLeastSampledNs || low.ns < load.saturated_ns / 2 || low.ns < load.sampled_ns() / 10) {
    return std::nullopt;
  }
  // Collectives and copies look the same, and have rules of their own.
  for (const RankSummary& rank : subject.report.ranks) {
    for (const GpuSummary& gpu : rank.gpus) {
      if (gpu.device_key == subject.device.key && gpu.exposed_comm_ns + gpu.exposed_copy_ns >= low.ns / 2) {
        return std::nullopt;
      }
    }
  }
  const double mean = low.mean().value_or(0);
  return Finding{
      .id = "hollow-utilization",
      .severity = by_sm ? Severity::warning : Severity::info,
      .title = "A GPU looked busy, but most of it had no work",
      .evidence = fmt::format(
          "{} showed a utilisation of 90% or more for {} while {}.", subject.name(), format_duration(low.ns),
          by_sm ? fmt::format("only {:.0f}% of its SMs were active", mean)
                : fmt::format("it drew only {:.0f} W of {:.0f} W", mean, load.power_cap_w.value_or(0))),
      .fix =
          "Give each kernel more work (larger batches or grids), or run several side by side. A kernel that "
          "spins while it waits for another GPU looks the same.",
      .cost_ns = low.ns};
}

std::optional<Finding> worst_device(const Report& report, std::optional<Finding> (*rule)(const Subject&)) {
  std::optional<Finding> worst;
  std::vector<std::string_view> keys;
  for (const DeviceSummary& device : report.devices) {
    if (!device.sampled || !device.sampled->used) continue;
    std::optional<Finding> finding = rule({report, device, *device.sampled, device.sampled->load});
    if (!finding) continue;
    keys.push_back(device.key);
    if (is_worse(finding, worst)) worst = std::move(finding);
  }
  if (!worst) return worst;
  if (keys.size() > 1)
    worst->evidence = fmt::format("The worst of {} GPUs: {}", keys.size(), worst->evidence);
  std::ranges::sort(keys);
  for (const RankSummary& rank : report.ranks) {
    const auto at_fault = [&](const GpuSummary& gpu) {
      return std::ranges::binary_search(keys, std::string_view(gpu.device_key));
    };
    if (rank.number && std::ranges::any_of(rank.gpus, at_fault)) worst->ranks.push_back(*rank.number);
  }
  return worst;
}

// Only beside a GPU of the same model that the job did use: a display adapter is no waste.
std::optional<Finding> unused_gpu(const Report& report) {
  std::map<std::string_view, int64_t> used_by_model;
  int64_t used = 0;
  int64_t active_ns = 0;
  for (const DeviceSummary& device : report.devices) {
    if (!device.sampled || !device.sampled->used || device.sampled->device.split) continue;
    const DeviceLoad& load = device.sampled->load;
    ++used;
    ++used_by_model[device.sampled->device.name];
    active_ns = std::max(active_ns, load.utilization.ns > 0 ? load.active_ns : load.sampled_ns());
  }
  std::vector<std::string> names;
  for (const DeviceSummary& device : report.devices) {
    if (!device.sampled) continue;
    const SampledGpu& gpu = *device.sampled;
    const bool seen_idle = gpu.load.answered_ns - gpu.load.first_ns >= kLeastSampledNs &&
                           (gpu.load.utilization.ns > 0 || gpu.load.listed_processes);
    if (gpu.device.allocated && !gpu.used && !gpu.others && seen_idle &&
        used_by_model.contains(gpu.device.name)) {
      names.push_back(Subject{report, device, gpu, gpu.load}.name());
    }
  }
  if (names.empty() || active_ns < kLeastSampledNs / 2) return std::nullopt;
  const auto unused = static_cast<int64_t>(names.size());
  constexpr int64_t kMostNamed = 4;
  names.resize(std::min(unused, kMostNamed));
  const int64_t cost_ns =
      part_of(active_ns, static_cast<double>(unused) / static_cast<double>(used + unused));
  return Finding{
      .id = "unused-gpu",
      .severity = report.run.ending.status == model::Status::running ? Severity::info : Severity::warning,
      .title = fmt::format("{} of the job's {} GPUs ran nothing", unused, used + unused),
      .evidence = fmt::format("{}{} stayed idle. Spread evenly over all, the work would take up to {} less.",
                              join(names, ", "),
                              unused > kMostNamed ? fmt::format(" and {} more", unused - kMostNamed) : "",
                              format_duration(cost_ns)),
      .fix =
          "Start a rank for each GPU and have each pick its own (by its local rank, or srun "
          "--gpus-per-task=1), or ask for fewer GPUs.",
      .cost_ns = cost_ns};
}

}  // namespace

std::vector<Finding> find_in_samples(const Report& report) {
  std::vector<Finding> findings;
  for (const auto rule : {throttled, memory_nearly_full, hollow_utilization}) {
    if (auto finding = worst_device(report, rule)) findings.push_back(std::move(*finding));
  }
  if (auto finding = unused_gpu(report)) findings.push_back(std::move(*finding));
  return findings;
}

}  // namespace gpuwhy::analysis
