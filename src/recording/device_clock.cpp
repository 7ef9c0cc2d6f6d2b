#include "recording/device_clock.h"

#include <algorithm>

namespace gpuwhy::recording {

std::vector<int64_t> device_clock_offsets(std::span<const model::Interval> bounds, model::Interval& carried) {
  std::vector<int64_t> offsets;
  for (size_t index = 0; index < bounds.size(); ++index) {
    const model::Interval agreed{std::max(carried.start, bounds[index].start),
                                 std::min(carried.end, bounds[index].end)};
    if (agreed.start <= agreed.end) {
      carried = agreed;
    } else {
      offsets.resize(index, carried.start);
      carried = bounds[index];
    }
  }
  offsets.resize(bounds.size(), carried.start);
  return offsets;
}

}  // namespace gpuwhy::recording
