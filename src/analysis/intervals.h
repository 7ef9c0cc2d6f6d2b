#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "model/events.h"

namespace gpuwhy::analysis {

using model::Interval;

// A union of intervals.
class IntervalSet {
 public:
  IntervalSet() = default;
  explicit IntervalSet(std::vector<Interval> intervals);

  // Starts must not decrease from one call to the next.
  void append(Interval interval);

  int64_t length() const;
  int64_t length_within(Interval window) const;
  // Those that share time with `window`, whole.
  std::span<const Interval> overlapping(Interval window) const;
  bool empty() const { return parts_.empty(); }

 private:
  std::vector<Interval> parts_;  // sorted, apart and not empty
};

// Tells which row was innermost at each moment, for windows that come in order of time. The rows are sorted
// by start, and outer before inner.
template <class Row>
class Innermost {
 public:
  explicit Innermost(std::span<const Row> rows) : rows_(rows) {}

  // Calls `visit(row or null, piece)` for pieces that together are `window`.
  template <class Visit>
  void cover(Interval window, Visit visit) {
    for (int64_t now = window.start; now < window.end;) {
      for (; next_ < rows_.size() && rows_[next_].start <= now; ++next_) {
        leave_ended(now);
        open_.push_back(&rows_[next_]);
      }
      leave_ended(now);
      const Row* row = open_.empty() ? nullptr : open_.back();
      int64_t until = row != nullptr ? std::min(row->end, window.end) : window.end;
      if (next_ < rows_.size()) until = std::min(until, rows_[next_].start);
      visit(row, Interval{now, until});
      now = until;
    }
  }

 private:
  void leave_ended(int64_t now) {
    while (!open_.empty() && open_.back()->end <= now) open_.pop_back();
  }

  std::span<const Row> rows_;
  size_t next_ = 0;
  std::vector<const Row*> open_;
};

// Shares out the time that `intervals` cover, evenly among those that overlap. The shares add up to the
// length of their union.
std::vector<int64_t> share_time(std::span<const Interval> intervals);

}  // namespace gpuwhy::analysis
