#pragma once

#include <deque>
#include <map>
#include <unordered_set>

#include "model/process.h"
#include "wire/records.h"

namespace gpuwhy::recording {

// Which launches a vendor's tracer still owes a record for. It holds back a whole buffer for one unfinished
// kernel, so a launch counts as open only if no wait has seen it end. Records may come in any order.
class OpenLaunches {
 public:
  void enqueue(const wire::Enqueued& launch, std::string_view name);
  void settle(const wire::Enqueued& wait);
  void deliver(uint64_t correlation);
  void expect_nothing_more() { all_delivered_ = true; }

  // Adds the open work, the count of what is held back, and the time that this leaves unrecorded.
  void describe(model::ProcessInfo& info);

 private:
  struct Launch {
    uint64_t correlation;
    int64_t ns;
    model::StringId name;
  };
  struct Stream {
    std::deque<Launch> launches;
    uint16_t device = 0;
    int64_t settled_ns = INT64_MIN;
  };

  void forget_delivered();

  model::Strings names_;
  std::map<uint32_t, Stream> streams_;
  std::map<uint16_t, int64_t> devices_settled_ns_;
  std::unordered_set<uint64_t> delivered_;
  std::unordered_set<uint64_t> delivered_earlier_;
  bool all_delivered_ = false;
};

}  // namespace gpuwhy::recording
