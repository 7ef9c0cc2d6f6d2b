#include "analysis/node_energy.h"

#include <fmt/core.h>

#include <set>

#include "base/text.h"

namespace gpuwhy::analysis {
namespace {

using model::SampledDevice;
using model::SampledPart;

constexpr size_t kReadingsBeforeThinning = 1 << 15;
constexpr int64_t kLongestPeriodNs = 3600 * kSecond;

Energy absent_for(Absence why) {
  return {.absence = key_of(why), .explanation = meaning_of(why)};
}

bool has_failed(const DeviceLoad& load) {
  const std::optional<Absence> why = load.failure;
  return why && why != Absence::not_supported && why != Absence::asleep && why != Absence::partitioned;
}

int64_t bounded_period(int64_t ns) {
  return std::clamp<int64_t>(ns, 0, kLongestPeriodNs);
}

// A long run keeps only the readings near the edges of regions, which is all that their energy depends on.
class Sensor {
 public:
  explicit Sensor(const SampledDevice& device)
      : series_({.update_period_ns = bounded_period(device.update_period_ns),
                 .averaging_ns = bounded_period(device.averaging_ns),
                 .energy_step_j = (device.energy_step_j > 0 ? device.energy_step_j : 0) + kStoredStepJ}) {}

  void add(const Reading& reading, const NodeActivity& activity) {
    series_.add(reading);
    if (series_.size() < limit_) return;
    if (!kept_) kept_ = around_edges(activity, 2 * series_.resolution_ns());
    series_.keep_only(*kept_);
    limit_ = std::max(limit_, 2 * series_.size());
  }

  const EnergySeries& series() const { return series_; }
  Energy whole() const {
    const TimeWindow extent = series_.extent().value_or(TimeWindow{});
    // An empty window would come out as 0 J.
    return series_.during(TimeWindow{extent.begin_ns, std::max(extent.end_ns, extent.begin_ns + 1)});
  }

 private:
  static constexpr double kStoredStepJ = 0.001;

  std::vector<TimeWindow> around_edges(const NodeActivity& activity, int64_t margin_ns) const {
    margin_ns = bounded_period(margin_ns);
    std::vector<int64_t> edges = {series_.extent().value_or(TimeWindow{}).begin_ns};
    const auto add_edges = [&](const RegionWindows& regions) {
      for (const auto& [name, windows] : regions) {
        for (const TimeWindow window : windows) edges.insert(edges.end(), {window.begin_ns, window.end_ns});
      }
    };
    add_edges(activity.untraced);
    for (const auto& [key, traced] : activity.traced) add_edges(traced.regions);
    std::ranges::sort(edges);
    std::vector<TimeWindow> kept;
    for (const int64_t edge : edges) {
      if (kept.empty() || kept.back().end_ns < edge - margin_ns) kept.push_back({edge - margin_ns});
      kept.back().end_ns = edge + margin_ns;
    }
    return kept;
  }

  EnergySeries series_;
  std::optional<std::vector<TimeWindow>> kept_;
  size_t limit_ = kReadingsBeforeThinning;
};

// 0 if they are not the same. Like nodes have like addresses, and AMD's runtime gives a partition's number as
// the PCI function.
int likeness(const model::Device& traced, const SampledDevice& sampled, bool same_host) {
  const auto slot = [](const std::string& pci) { return lower_case(pci.substr(0, pci.rfind('.'))); };
  const bool same_uuid = !traced.uuid.empty() && lower_case(traced.uuid) == lower_case(sampled.uuid);
  const bool same_slot = same_host && !traced.pci.empty() && slot(traced.pci) == slot(sampled.pci);
  const bool same_pci = !sampled.partition ? lower_case(traced.pci) == lower_case(sampled.pci)
                                           : sampled.vendor == "amd" &&
                                                 traced.pci.ends_with(fmt::format(".{}", *sampled.partition));
  return (same_uuid ? 4 : 0) + (!same_slot ? 0 : same_pci ? 2 : sampled.partition ? 1 : 0);
}

class NodeAnalysis {
 public:
  NodeAnalysis(const model::NodeTelemetry& telemetry, NodeActivity activity)
      : activity_(std::move(activity)), summary_{.host = telemetry.host} {
    telemetry.read([&](const model::SampleBatch& batch) { add(batch); });
  }

  NodeSummary finish() {
    for (auto& [id, entry] : entries_) {
      if (entry.device.part == SampledPart::gpu) summary_.gpus.push_back(std::move(entry));
    }
    std::ranges::stable_sort(summary_.gpus, {}, [](const SampledGpu& gpu) {
      return std::tuple(std::string_view(gpu.device.pci), gpu.device.partition);
    });
    join_traced();
    judge_use();
    add_gpu_energy();
    add_node_energy();
    add_regions();
    return std::move(summary_);
  }

 private:
  void add(const model::SampleBatch& batch) {
    for (const std::string& warning : batch.warnings) {
      if (std::ranges::count(summary_.warnings, warning) == 0) summary_.warnings.push_back(warning);
    }
    for (const auto& [device, samples] : batch.series) {
      SampledGpu& entry = entries_.try_emplace(device.id(), SampledGpu{device}).first->second;
      entry.device.visible = entry.device.visible || device.visible;
      entry.device.allocated = entry.device.allocated || device.allocated;
      entry.device.shares_sensor = entry.device.shares_sensor || device.shares_sensor;
      Sensor* sensor =
          device.owns_sensor ? &sensors_.try_emplace(device.sensor, device).first->second : nullptr;
      for (const model::Sample& sample : samples) {
        const Reading reading = sample.reading();
        // Collectors that cannot see each other, as in containers, all sample.
        if (entry.load.samples > 0 && reading.time_ns <= entry.load.last_ns) continue;
        entry.load.add(sample, reading, entry.device);
        if (sensor != nullptr) sensor->add(reading, activity_);
      }
    }
  }

  void join_traced() {
    for (const auto& [key, traced] : activity_.traced) {
      const auto score = [&device = traced.device, same_host = traced.host == summary_.host](
                             const SampledGpu& gpu) { return likeness(device, gpu.device, same_host); };
      const auto best = std::ranges::max_element(summary_.gpus, {}, score);
      if (best != summary_.gpus.end() && score(*best) > 0) {
        best->traced_as.push_back(key);
      } else if (has_telemetry(traced.device)) {
        for (const auto& [name, windows] : traced.regions) add_energy(summary_.regions, name, kNotSampled);
      }
    }
  }

  // Where neither traces nor process lists tell which GPUs are the job's, those that worked for nobody else
  // are.
  void judge_use() {
    const auto is_ours = [](const SampledGpu& gpu) { return !gpu.traced_as.empty() || gpu.load.own_process; };
    const bool any_known = std::ranges::any_of(summary_.gpus, is_ours);
    for (SampledGpu& gpu : summary_.gpus) {
      const DeviceLoad& load = gpu.load;
      const bool worked = load.active_ns > 0 || load.unknown_process;
      gpu.used = is_ours(gpu) || (!any_known && gpu.device.visible && worked && !load.other_process);
      gpu.others = load.other_process || (worked && !gpu.used);
    }
    for (SampledGpu& whole : summary_.gpus) {
      if (!whole.device.split || !is_used(whole.device.sensor)) continue;
      // Its activity is that of its instances, and so no sign of another program.
      whole.used = true;
      whole.others =
          whole.load.other_process || std::ranges::any_of(summary_.gpus, [&](const SampledGpu& gpu) {
            return gpu.others && !gpu.device.split && gpu.device.sensor == whole.device.sensor;
          });
    }
  }

  void add_gpu_energy() {
    std::set<std::string_view> counted;
    for (const SampledGpu& gpu : summary_.gpus) {
      if (gpu.used || (gpu.device.visible && !gpu.others)) counted.insert(gpu.device.sensor);
    }
    // An idle die beside someone else's busy one must not bring that one's energy in.
    for (const SampledGpu& gpu : summary_.gpus) {
      if (gpu.others && !is_used(gpu.device.sensor)) counted.erase(gpu.device.sensor);
    }
    for (SampledGpu& gpu : summary_.gpus) {
      gpu.counted = counted.contains(gpu.device.sensor);
      gpu.energy = gpu.device.owns_sensor ? whole(gpu.device.sensor) : absent_for(Absence::shared_sensor);
      warn_of_failure(gpu);
    }
    for (const std::string_view key : counted) {
      // An idle GPU without a sensor, such as a processor's own, does not hide the others' total.
      const Energy energy = whole(key);
      if (energy.known() || is_used(key)) add_energy(summary_.gpu, energy);
    }
    // What a GPU drew after it fell silent would be missing from the total, and from its bounds.
    for (const SampledGpu& gpu : summary_.gpus) {
      const DeviceLoad& load = gpu.load;
      if (gpu.device.owns_sensor && has_failed(load) && is_used(gpu.device.sensor) &&
          load.last_ns - load.answered_ns > std::max(kSecond / 2, load.sampled_ns() / 100)) {
        add_energy(summary_.gpu, absent_for(load.failure.value_or(Absence::device_lost)));
      }
    }
  }

  bool is_used(std::string_view sensor) const {
    return std::ranges::any_of(
        summary_.gpus, [&](const SampledGpu& gpu) { return gpu.used && gpu.device.sensor == sensor; });
  }

  void warn_of_failure(const SampledGpu& gpu) {
    const std::optional<Absence> why = gpu.load.failure;
    if (!why || !has_failed(gpu.load)) return;
    const int64_t ns = gpu.load.answered_ns - gpu.load.first_ns;
    summary_.warnings.push_back(fmt::format(
        "GPU {} of {} gave no telemetry{}: {}", gpu.device.pci.empty() ? gpu.device.uuid : gpu.device.pci,
        summary_.host, ns > 0 ? fmt::format(" after {}, and its energy ends there", format_duration(ns)) : "",
        meaning_of(*why)));
  }

  // Two sources may measure the same part. The first by name counts, which is Cray's.
  void add_node_energy() {
    std::map<SampledPart, std::string> sources;
    for (const auto& [id, entry] : entries_) {
      const SampledPart part = entry.device.part;
      if (part == SampledPart::gpu || part > SampledPart::memory) continue;
      if (sources.try_emplace(part, entry.device.vendor).first->second != entry.device.vendor) continue;
      add_energy(part == SampledPart::node  ? summary_.node
                 : part == SampledPart::cpu ? summary_.cpu
                                            : summary_.memory,
                 whole(entry.device.sensor));
    }
  }

  // Windows are united for each sensor, so no joule counts twice for one name.
  void add_regions() {
    std::map<std::string_view, std::vector<const RegionWindows*>> by_sensor;
    for (const SampledGpu& gpu : summary_.gpus) {
      if (!gpu.used) continue;
      std::vector<const RegionWindows*>& sources = by_sensor[gpu.device.sensor];
      if (sources.empty()) sources.push_back(&activity_.untraced);
      for (const std::string& key : gpu.traced_as) sources.push_back(&activity_.traced[key].regions);
    }
    for (const auto& [key, sources] : by_sensor) {
      std::unordered_map<std::string_view, std::vector<TimeWindow>> united;
      for (const RegionWindows* regions : sources) {
        for (const auto& [name, windows] : *regions) {
          united[name].insert(united[name].end(), windows.begin(), windows.end());
        }
      }
      const auto sensor = sensors_.find(key);
      for (auto& [name, windows] : united) {
        add_energy(summary_.regions, std::string(name),
                   sensor != sensors_.end() ? sensor->second.series().during(windows)
                                            : absent_for(Absence::shared_sensor));
      }
    }
  }

  Energy whole(std::string_view key) const {
    const auto sensor = sensors_.find(key);
    return sensor != sensors_.end() ? sensor->second.whole() : absent_for(Absence::shared_sensor);
  }

  NodeActivity activity_;
  NodeSummary summary_;
  std::map<std::string, SampledGpu> entries_;  // the node's own sensors too
  std::map<std::string, Sensor, std::less<>> sensors_;
};

}  // namespace

NodeSummary summarise_node(const model::NodeTelemetry& telemetry, NodeActivity activity) {
  return NodeAnalysis(telemetry, std::move(activity)).finish();
}

void add_energy(std::optional<Energy>& sum, const Energy& more) {
  if (!sum || (sum->known() && !more.known())) {
    sum = more;
  } else if (sum->known()) {
    sum->too_short = more.duration_ns > sum->duration_ns ? more.too_short : sum->too_short;
    sum->joules += more.joules;
    sum->low_j += more.low_j;
    sum->high_j += more.high_j;
    sum->sampling_uncertainty_j += more.sampling_uncertainty_j;
    sum->duration_ns = std::max(sum->duration_ns, more.duration_ns);
    sum->from_counter = sum->from_counter && more.from_counter;
  }
}

void add_energy(ByName<Energy>& sums, const std::string& name, const Energy& more) {
  const auto [entry, added] = sums.try_emplace(name, more);
  if (added) return;
  std::optional<Energy> sum = entry->second;
  add_energy(sum, more);
  entry->second = sum.value_or(more);
}

}  // namespace gpuwhy::analysis
