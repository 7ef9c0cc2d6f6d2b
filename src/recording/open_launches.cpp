#include "recording/open_launches.h"

#include <algorithm>

#include "model/kernel_name.h"

namespace gpuwhy::recording {
namespace {

// A launch's own record is read at most one pass over the chunks after its work's.
constexpr size_t kRememberedDeliveries = 1 << 16;
constexpr size_t kMostOpenOnAStream = 1 << 20;
constexpr size_t kMostStreams = 1 << 14;

}  // namespace

void OpenLaunches::enqueue(const wire::Enqueued& launch, std::string_view name) {
  if (streams_.size() >= kMostStreams && !streams_.contains(launch.head.value)) return;
  Stream& stream = streams_[launch.head.value];
  stream.device = launch.device;
  if (stream.launches.size() == kMostOpenOnAStream) stream.launches.pop_front();
  stream.launches.push_back({launch.correlation, launch.ns, names_.intern(name)});
}

void OpenLaunches::settle(const wire::Enqueued& wait) {
  if (wait.head.value == 0) {
    int64_t& ns = devices_settled_ns_.try_emplace(wait.device, wait.ns).first->second;
    ns = std::max(ns, wait.ns);
  } else if (const auto found = streams_.find(wait.head.value); found != streams_.end()) {
    found->second.settled_ns = std::max(found->second.settled_ns, wait.ns);
  }
}

void OpenLaunches::deliver(uint64_t correlation) {
  if (delivered_.size() == kRememberedDeliveries) {
    forget_delivered();
    std::swap(delivered_, delivered_earlier_);
    delivered_.clear();
  }
  delivered_.insert(correlation);
}

// A stream runs in order, so what came before a delivered launch is over too, with a record or without.
void OpenLaunches::forget_delivered() {
  for (auto& [key, stream] : streams_) {
    std::deque<Launch>& launches = stream.launches;
    const auto last = std::find_if(launches.rbegin(), launches.rend(), [&](const Launch& launch) {
      return delivered_.contains(launch.correlation) || delivered_earlier_.contains(launch.correlation);
    });
    launches.erase(launches.begin(), last.base());
  }
  std::erase_if(streams_, [](const auto& entry) { return entry.second.launches.empty(); });
}

void OpenLaunches::describe(model::ProcessInfo& info) {
  forget_delivered();

  for (const auto& [key, stream] : streams_) {
    const auto device = devices_settled_ns_.find(stream.device);
    const int64_t settled_ns =
        std::max(stream.settled_ns, device != devices_settled_ns_.end() ? device->second : INT64_MIN);
    const std::deque<Launch>& launches = stream.launches;
    const auto open = std::find_if(launches.begin(), launches.end(),
                                   [&](const Launch& launch) { return launch.ns >= settled_ns; });
    if (open != launches.begin() && !all_delivered_) {
      info.costs.held_back += open - launches.begin();
      info.unrecorded.push_back(
          {launches[0].ns, open != launches.end() ? open->ns : std::max(info.last_seen_ns, launches[0].ns)});
    }
    if (open == launches.end()) continue;
    info.open.push_back({.kind = model::OpenKind::work,
                         .name = model::plain_kernel_name(names_[open->name]),
                         .start_ns = open->ns,
                         .stream = key,
                         .count = launches.end() - open,
                         .last_enqueued = model::plain_kernel_name(names_[launches.back().name]),
                         .device = stream.device,
                         .last_enqueued_ns = launches.back().ns});
  }
}

}  // namespace gpuwhy::recording
