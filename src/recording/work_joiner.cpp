#include "recording/work_joiner.h"

#include <algorithm>

#include "recording/device_clock.h"

namespace gpuwhy::recording {
namespace {

// Far more than an agent keeps pending. Beyond it, halves have lost their other half to drops.
constexpr size_t kMostUnmatched = 1 << 19;

// Only differences of device times matter, so they are taken modulo this.
constexpr uint64_t kDeviceClockRange = uint64_t{1} << 61;

template <class Map>
void forget_oldest(Map& unmatched, uint64_t newest) {
  if (unmatched.size() < kMostUnmatched) return;
  std::erase_if(unmatched, [&](const auto& entry) { return newest - entry.first > kMostUnmatched / 2; });
}

uint16_t narrow(uint32_t value) {
  return value <= UINT16_MAX ? value : 0;
}

int64_t device_ns(uint64_t stamp) {
  return static_cast<int64_t>(stamp % kDeviceClockRange);
}

}  // namespace

void WorkJoiner::add_launch(const wire::Launch& launch, std::string_view name, model::Interval call) {
  ++launch_count_;
  const model::Work row{.start = call.start,
                        .end = call.end,
                        .correlation = launch.correlation,
                        .bytes = std::max(launch.bytes, model::kUnknownBytes),
                        .name = names_.intern(name),
                        .stream = launch.head.value,
                        .grid_x = launch.grid[0],
                        .grid_y = launch.grid[1],
                        .grid_z = launch.grid[2],
                        .block_x = narrow(launch.block[0]),
                        .block_y = narrow(launch.block[1]),
                        .block_z = narrow(launch.block[2]),
                        .device = launch.device,
                        .kind = static_cast<model::WorkKind>(launch.kind),
                        .direction = static_cast<model::Direction>(launch.direction)};
  if (const auto completion = early_.extract(launch.correlation)) return finish(row, completion.mapped());
  forget_oldest(waiting_, launch.correlation);
  waiting_[launch.correlation] = row;
}

void WorkJoiner::add_completion(const wire::Completion& completion) {
  if (const auto launched = waiting_.extract(completion.correlation)) {
    return finish(launched.mapped(), completion);
  }
  forget_oldest(early_, completion.correlation);
  early_[completion.correlation] = completion;
}

void WorkJoiner::finish(const model::Work& launched, const wire::Completion& completion) {
  // Runtimes write 0 for a time that they do not know.
  const bool timed = completion.head.value == wire::kTimed && completion.queued != 0 &&
                     completion.start != 0 &&
                     model::plausible(device_ns(completion.start), device_ns(completion.end));
  if (timed) {
    finished_.push_back({launched, completion});
  } else {
    ++(completion.head.value == wire::kFailed ? failed_ : untimed_);
  }
}

void WorkJoiner::place_on_host_clock(model::Process& process) {
  std::sort(finished_.begin(), finished_.end(), [](const Launched& a, const Launched& b) {
    return std::tie(a.row.device, a.row.correlation) < std::tie(b.row.device, b.row.correlation);
  });
  for (auto first = finished_.begin(); first != finished_.end();) {
    const uint16_t device = first->row.device;
    std::vector<model::Interval> bounds;
    for (auto item = first; item != finished_.end() && item->row.device == device; ++item) {
      const int64_t queued = device_ns(item->completion.queued);
      bounds.push_back({item->row.start - queued, item->row.end - queued});
    }
    model::Interval& carried = clock_offsets_.try_emplace(device, kAnyOffset).first->second;
    for (const int64_t offset : device_clock_offsets(bounds, carried)) {
      model::Work row = first->row;
      row.start = device_ns(first->completion.start) + offset;
      row.end = device_ns(first->completion.end) + offset;
      row.name = process.strings.intern(names_[row.name]);
      process.work.push_back(row);
      ++first;
    }
  }
  finished_.clear();
}

void WorkJoiner::list_unfinished(std::vector<model::OpenItem>& open) const {
  struct Backlog {
    const model::Work* oldest;
    const model::Work* newest;
    int64_t count;
  };
  std::map<uint32_t, Backlog> streams;
  for (const auto& [correlation, row] : waiting_) {
    Backlog& backlog = streams.try_emplace(row.stream, Backlog{&row, &row, 0}).first->second;
    if (correlation < backlog.oldest->correlation) backlog.oldest = &row;
    if (correlation > backlog.newest->correlation) backlog.newest = &row;
    ++backlog.count;
  }
  for (const auto& [stream, backlog] : streams) {
    open.push_back({.kind = model::OpenKind::work,
                    .name = names_[backlog.oldest->name],
                    .start_ns = backlog.oldest->start,
                    .stream = stream,
                    .count = backlog.count,
                    .last_enqueued = names_[backlog.newest->name],
                    .device = backlog.oldest->device});
  }
}

void WorkJoiner::hand_over(model::Process& process) {
  place_on_host_clock(process);
  list_unfinished(process.info.open);
  process.info.costs.untimed = untimed_;
  process.info.costs.failed = failed_;
}

}  // namespace gpuwhy::recording
