// A made-up node of H100s, sampled ten times a second.
#pragma once

#include "trace_builder.h"

namespace gpuwhy::testing {

struct GpuState {
  double watts = 600;
  double utilization = 98;
  double memory_share = 0.5;
  double clock_mhz = 1755;
  uint32_t throttle = 0;
  double cap_w = 700;
  double temperature_c = 60;
  std::optional<double> sm_active;
  double memory_activity = 10;
  int64_t own = 1, other = 0, unknown = 0;
};
inline const GpuState kIdleGpu{.watts = 70, .utilization = 0, .memory_share = 0, .own = 0};

class NodeBuilder {
 public:
  using Course = std::function<GpuState(double seconds)>;

  int64_t seconds = 20;
  int64_t exit_code = 0;
  bool allocated = true;
  std::string vendor = "nvidia";
  std::string name = "H100";
  std::vector<model::Rank> ranks;

  static model::Device traced(int gpu) { return {.vendor = "nvidia", .uuid = "GPU-" + std::to_string(gpu)}; }

  NodeBuilder& gpu(const GpuState& state) {
    return gpu_with([state](double) { return state; });
  }
  NodeBuilder& gpu_with(Course course) {
    const std::string uuid = traced(static_cast<int>(gpus_.size())).uuid;
    gpus_.emplace_back(model::SampledDevice{.vendor = vendor,
                                            .name = name,
                                            .uuid = uuid,
                                            .visible = true,
                                            .allocated = allocated,
                                            .sensor = uuid,
                                            .update_period_ns = kMillisecond,
                                            .averaging_ns = kMillisecond,
                                            .interval_ns = 100 * kMillisecond},
                       std::move(course));
    return *this;
  }

  analysis::Report report() {
    model::Job job{.commands = {{.ending = {model::Status::exited, exit_code}}}};
    for (model::Rank& rank : ranks) {
      job.parts.emplace_back([&rank] {
        model::Part part;
        part.ranks.push_back(std::move(rank));
        return part;
      });
      job.part_hosts.emplace_back();
    }
    job.telemetry.push_back({"", [&](const auto& visit) {
                               for (const auto& [device, course] : gpus_)
                                 visit({"", {{device, samples_of(course)}}});
                             }});
    return analysis::analyse(job);
  }

 private:
  std::vector<model::Sample> samples_of(const Course& course) const {
    using enum Metric;
    std::vector<model::Sample> samples(seconds * 10 + 1);
    double joules = 0;
    for (size_t step = 0; step < samples.size(); ++step) {
      const GpuState state = course(static_cast<double>(step) / 10 - 0.05);
      Reading reading;
      reading.time_ns = static_cast<int64_t>(step) * 100 * kMillisecond;
      reading.set(energy_j, joules += state.watts / 10);
      reading.set(power_w, state.watts);
      reading.set(power_cap_w, state.cap_w);
      reading.set(utilization_percent, state.utilization);
      reading.set(memory_total_bytes, 80e9);
      reading.set(memory_used_bytes, 80e9 * state.memory_share);
      reading.set(memory_activity_percent, state.memory_activity);
      reading.set(max_clock_hz, 1980e6);
      reading.set(clock_hz, state.clock_mhz * 1e6);
      reading.set(throttle_reasons, state.throttle);
      reading.set(temperature_c, state.temperature_c);
      if (state.sm_active) reading.set(sm_active_percent, *state.sm_active);
      samples[step].update(reading);
      samples[step].columns[model::Sample::kOwnProcesses] = state.own;
      samples[step].columns[model::Sample::kOtherProcesses] = state.other;
      samples[step].columns[model::Sample::kUnknownProcesses] = state.unknown;
    }
    return samples;
  }

  std::vector<std::pair<model::SampledDevice, Course>> gpus_;
};

}  // namespace gpuwhy::testing
