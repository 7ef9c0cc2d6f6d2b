// Each is held against a count of single ticks.
#include "analysis/intervals.h"

#include <numeric>

#include "property.h"

namespace gpuwhy::testing {
namespace {

using namespace analysis;

constexpr int64_t kTicks = 100;

std::vector<Interval> some_intervals(Dice& dice) {
  std::vector<Interval> intervals(dice.between(0, 12));
  for (Interval& interval : intervals) {
    interval.start = dice.between(0, kTicks);
    interval.end = std::min(interval.start + dice.between(0, 30), kTicks);
  }
  return intervals;
}

bool holds(Interval interval, int64_t tick) {
  return interval.start <= tick && tick < interval.end;
}

int64_t depth_at(const std::vector<Interval>& intervals, int64_t tick) {
  return std::count_if(intervals.begin(), intervals.end(),
                       [&](Interval interval) { return holds(interval, tick); });
}

}  // namespace

RC_GTEST_PROP(Intervals, Union, (uint64_t seed)) {
  Dice dice(seed);
  const std::vector<Interval> intervals = some_intervals(dice);
  const Interval window{dice.between(0, kTicks), dice.between(0, kTicks)};
  int64_t covered = 0;
  int64_t covered_in_window = 0;
  for (int64_t tick = 0; tick < kTicks; ++tick) {
    covered += depth_at(intervals, tick) > 0 ? 1 : 0;
    covered_in_window += depth_at(intervals, tick) > 0 && holds(window, tick) ? 1 : 0;
  }
  RC_ASSERT(IntervalSet(intervals).length() == covered);
  RC_ASSERT(IntervalSet(intervals).length_within(window) == covered_in_window);
}

RC_GTEST_PROP(Intervals, SharesAddUpAndAreEven, (uint64_t seed)) {
  constexpr int64_t kDividesEvenly = 27720;  // by 1 to 12
  Dice dice(seed);
  const std::vector<Interval> intervals = some_intervals(dice);
  const std::vector<int64_t> shares = share_time(intervals);
  RC_ASSERT(std::accumulate(shares.begin(), shares.end(), int64_t{0}) == IntervalSet(intervals).length());

  std::vector<Interval> stretched;
  std::vector<int64_t> expected;
  for (const Interval interval : intervals) {
    stretched.push_back({interval.start * kDividesEvenly, interval.end * kDividesEvenly});
    expected.push_back(0);
    for (int64_t tick = interval.start; tick < interval.end; ++tick) {
      expected.back() += kDividesEvenly / depth_at(intervals, tick);
    }
  }
  RC_ASSERT(share_time(stretched) == expected);
}

RC_GTEST_PROP(Intervals, TheInnermostIsTheLastBegunThatIsOpen, (uint64_t seed)) {
  Dice dice(seed);
  std::vector<Interval> rows = some_intervals(dice);
  std::sort(rows.begin(), rows.end(),
            [](Interval a, Interval b) { return std::pair(a.start, -a.end) < std::pair(b.start, -b.end); });
  Innermost<Interval> innermost(rows);
  for (int64_t now = 0; now < kTicks; now += dice.between(0, 15)) {
    const Interval window{now, now + dice.between(1, 15)};
    innermost.cover(window, [&](const Interval* row, Interval piece) {
      RC_ASSERT(piece.start == now);
      for (; now < piece.end; ++now) {
        const auto last =
            std::find_if(rows.rbegin(), rows.rend(), [&](Interval open) { return holds(open, now); });
        RC_ASSERT((row == (last == rows.rend() ? nullptr : &*last)));
      }
    });
    RC_ASSERT(now == window.end);
  }
}

}  // namespace gpuwhy::testing
