#include "recording/tool_rows.h"

#include <algorithm>
#include <unordered_map>

namespace gpuwhy::recording {
namespace {

using model::Interval;

// Keep the tool's ids apart from the agent's.
constexpr uint64_t kCorrelationMark = uint64_t{1} << 61;
constexpr uint32_t kStreamMark = uint32_t{1} << 30;

template <class Id>
Id marked(Id id, Id mark) {
  return id == 0 ? 0 : id | mark;
}

// The tool records all the time, so the agent's gate is applied to its rows afterwards.
class OffTimes {
 public:
  explicit OffTimes(const model::Process& process) : stretches_(process.info.unrecorded) {
    for (const model::Range& range : process.ranges) {
      if (range.kind == model::RangeKind::unrecorded) stretches_.push_back({range.start, range.end});
    }
    std::sort(stretches_.begin(), stretches_.end(), [](Interval a, Interval b) { return a.start < b.start; });
    for (size_t index = 1; index < stretches_.size(); ++index) {
      stretches_[index].end = std::max(stretches_[index].end, stretches_[index - 1].end);
    }
  }

  bool hold(int64_t time) const {
    const auto later = first_after(time);
    return later != stretches_.begin() && time < later[-1].end;
  }
  int64_t next_after(int64_t time, int64_t otherwise) const {
    const auto later = first_after(time);
    return later != stretches_.end() ? later->start : otherwise;
  }

 private:
  std::vector<Interval>::const_iterator first_after(int64_t time) const {
    return std::partition_point(stretches_.begin(), stretches_.end(),
                                [&](Interval one) { return one.start <= time; });
  }

  std::vector<Interval> stretches_;
};

void merge_descriptions(model::Process& process, const model::ProcessInfo& tool) {
  model::ProcessInfo& info = process.info;
  const int64_t last_seen_ns = std::max(info.last_seen_ns, tool.last_seen_ns + 1);
  for (Interval& stretch : info.unrecorded) {
    if (stretch.end == info.last_seen_ns) stretch.end = last_seen_ns;
  }
  // The agent's gate closes when the agent is first called, which may be late or never.
  if (tool.region_missed) {
    const int64_t closed_ns = OffTimes(process).next_after(info.start_ns, last_seen_ns);
    info.unrecorded.push_back({std::min(info.start_ns, tool.start_ns), closed_ns});
  }
  info.start_ns = std::min(info.start_ns, tool.start_ns);
  info.last_seen_ns = last_seen_ns;
  info.unrecorded.insert(info.unrecorded.end(), tool.unrecorded.begin(), tool.unrecorded.end());
  info.devices.insert(info.devices.end(), tool.devices.begin(), tool.devices.end());
  info.sources.insert(info.sources.end(), tool.sources.begin(), tool.sources.end());
  std::erase(info.sources, kToolMark);
}

model::Process without_rows(model::ProcessInfo info) {
  info.devices.clear();
  info.sources.clear();
  info.unrecorded.clear();
  info.costs = {};
  return {std::move(info)};
}

}  // namespace

bool is_from_tool(const model::ProcessInfo& info) {
  return std::count(info.sources.begin(), info.sources.end(), kToolMark) > 0;
}

model::Process merge_tool_rows(std::optional<model::Process> seen_by_agent,
                               const model::Process& seen_by_tool) {
  model::Process process = seen_by_agent ? std::move(*seen_by_agent) : without_rows(seen_by_tool.info);
  const size_t first_device = process.info.devices.size();
  // OpenCL's kernels pass through HSA's queues too, with no HIP call.
  const std::vector<std::string>& sources = process.info.sources;
  const bool has_opencl_work =
      !process.work.empty() && std::count(sources.begin(), sources.end(), "opencl") > 0;
  merge_descriptions(process, seen_by_tool.info);
  const OffTimes off(process);
  std::vector<model::StringId> names(seen_by_tool.strings.size());
  for (model::StringId name = 0; name < names.size(); ++name) {
    names[name] = process.strings.intern(seen_by_tool.strings[name]);
  }

  // A wait that began while recording was on is kept whole, and so is work that was launched then.
  std::unordered_map<uint64_t, bool> launch_kept;
  for (model::Call call : seen_by_tool.calls) {
    const bool kept = !off.hold(call.start);
    if (call.correlation != 0 && call.kind != model::CallKind::other)
      launch_kept.emplace(call.correlation, kept);
    call.name = names[call.name];
    call.correlation = marked(call.correlation, kCorrelationMark);
    call.stream = marked(call.stream, kStreamMark);
    if (kept) process.calls.push_back(call);
  }
  for (model::Work work : seen_by_tool.work) {
    const auto launch = launch_kept.find(work.correlation);
    if (launch != launch_kept.end() ? !launch->second : has_opencl_work || off.hold(work.start)) continue;
    work.name = names[work.name];
    work.correlation = marked(work.correlation, kCorrelationMark);
    work.stream = marked(work.stream, kStreamMark);
    work.device = static_cast<uint16_t>(work.device + first_device);
    process.work.push_back(work);
  }
  return process;
}

}  // namespace gpuwhy::recording
