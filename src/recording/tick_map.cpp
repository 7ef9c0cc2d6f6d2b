#include "recording/tick_map.h"

#include <algorithm>

namespace gpuwhy::recording {
namespace {

constexpr size_t kMostPairs = 4096;
constexpr int64_t kLatestNs = int64_t{1} << 60;

}  // namespace

void TickMap::add(wire::ClockPair pair) {
  if (pair.ns < 0 || pair.ns > kLatestNs || pair.ticks > uint64_t{INT64_MAX}) return;
  if (!pairs_.empty() && (pair.ticks <= pairs_.back().ticks || pair.ns < pairs_.back().ns)) return;
  if (pairs_.size() == kMostPairs) {
    // Old pairs serve only the starts of very long ranges, where a microsecond does not matter.
    size_t kept = 0;
    for (size_t index = 0; index < kMostPairs; ++index) {
      if (index % 2 == 0 || index >= kMostPairs / 2) pairs_[kept++] = pairs_[index];
    }
    pairs_.resize(kept);
  }
  pairs_.push_back(pair);
}

double TickMap::ns_per_tick() const {
  if (pairs_.size() < 2) return 0;
  return static_cast<double>(pairs_.back().ns - pairs_.front().ns) /
         static_cast<double>(pairs_.back().ticks - pairs_.front().ticks);
}

int64_t TickMap::look_up(uint64_t ticks) {
  if (pairs_.empty()) return 0;
  // No event can lie outside the pairs, unless cores disagree by a few ticks or the stamp is garbage.
  if (ticks <= pairs_.front().ticks) return pairs_.front().ns;
  if (ticks >= pairs_.back().ticks) return pairs_.back().ns;
  const auto after = std::partition_point(pairs_.begin(), pairs_.end(),
                                          [&](const wire::ClockPair& pair) { return pair.ticks <= ticks; });
  const wire::ClockPair& before = after[-1];
  const uint64_t length = after->ticks - before.ticks;
  line_ = {before, length - 1, static_cast<double>(after->ns - before.ns) / static_cast<double>(length)};
  return line_.at(ticks);
}

}  // namespace gpuwhy::recording
