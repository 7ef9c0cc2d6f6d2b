#include "analysis/intervals.h"

#include <tuple>
#include <utility>

namespace gpuwhy::analysis {

IntervalSet::IntervalSet(std::vector<Interval> intervals) {
  std::sort(intervals.begin(), intervals.end(), [](Interval a, Interval b) { return a.start < b.start; });
  for (const Interval interval : intervals) append(interval);
}

void IntervalSet::append(Interval interval) {
  if (interval.start >= interval.end) return;
  if (!parts_.empty() && interval.start <= parts_.back().end) {
    parts_.back().end = std::max(parts_.back().end, interval.end);
  } else {
    parts_.push_back(interval);
  }
}

int64_t IntervalSet::length() const {
  int64_t total = 0;
  for (const Interval part : parts_) total += part.length();
  return total;
}

std::span<const Interval> IntervalSet::overlapping(Interval window) const {
  if (window.start >= window.end) return {};
  const auto first = std::partition_point(parts_.begin(), parts_.end(),
                                          [&](Interval part) { return part.end <= window.start; });
  const auto last =
      std::partition_point(first, parts_.end(), [&](Interval part) { return part.start < window.end; });
  return {parts_.data() + (first - parts_.begin()), static_cast<size_t>(last - first)};
}

int64_t IntervalSet::length_within(Interval window) const {
  int64_t total = 0;
  for (const Interval part : overlapping(window)) {
    total += std::min(part.end, window.end) - std::max(part.start, window.start);
  }
  return total;
}

std::vector<int64_t> share_time(std::span<const Interval> intervals) {
  struct Edge {
    int64_t time;
    size_t index;
    int change;
  };
  std::vector<Edge> edges;
  edges.reserve(2 * intervals.size());
  for (size_t index = 0; index < intervals.size(); ++index) {
    if (intervals[index].start >= intervals[index].end) continue;
    edges.push_back({intervals[index].start, index, 1});
    edges.push_back({intervals[index].end, index, -1});
  }
  std::sort(edges.begin(), edges.end(), [](const Edge& a, const Edge& b) {
    return std::tie(a.time, a.index) < std::tie(b.time, b.index);
  });

  // `each` is what an interval that was open all along would have got so far. What division leaves over
  // goes to the next interval that ends.
  std::vector<int64_t> shares(intervals.size());
  int64_t each = 0;
  int64_t left_over = 0;
  int64_t open = 0;
  int64_t before = 0;
  for (const Edge& edge : edges) {
    if (open > 0) {
      each += (edge.time - before) / open;
      left_over += (edge.time - before) % open;
    }
    shares[edge.index] += edge.change > 0 ? -each : each + std::exchange(left_over, 0);
    open += edge.change;
    before = edge.time;
  }
  return shares;
}

}  // namespace gpuwhy::analysis
