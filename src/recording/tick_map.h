#pragma once

#include <vector>

#include "wire/ticks.h"

namespace gpuwhy::recording {

// Turns cycle-counter stamps into nanoseconds, along straight lines between clock pairs. Stamps up to the
// newest pair keep their times as pairs are added, so events that nest still do.
class TickMap {
 public:
  void add(wire::ClockPair pair);  // ignored unless it is later than the last

  uint64_t newest_ticks() const { return pairs_.empty() ? 0 : pairs_.back().ticks; }

  int64_t to_ns(uint64_t ticks) {
    if (ticks - line_.from.ticks > line_.ticks) [[unlikely]] {
      return look_up(ticks);
    }
    return line_.at(ticks);
  }

  // For a duration.
  double ns_per_tick() const;

 private:
  struct Line {
    wire::ClockPair from{};
    uint64_t ticks = 0;
    double slope = 0;

    int64_t at(uint64_t when) const {
      return from.ns +
             static_cast<int64_t>(static_cast<double>(static_cast<int64_t>(when - from.ticks)) * slope);
    }
  };

  int64_t look_up(uint64_t ticks);

  std::vector<wire::ClockPair> pairs_;
  Line line_;  // the one used last
};

}  // namespace gpuwhy::recording
