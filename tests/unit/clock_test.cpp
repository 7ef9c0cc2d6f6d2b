#include "property.h"
#include "recording/device_clock.h"
#include "recording/tick_map.h"
#include "recording/work_joiner.h"

namespace gpuwhy::testing {

using namespace recording;

RC_GTEST_PROP(TickMap, IsMonotonicExactAtPairsAndNeverRevised, (uint64_t seed)) {
  Dice dice(seed);
  TickMap map;
  wire::ClockPair pair{dice.bits() >> 8, dice.between(0, int64_t{1} << 55)};
  map.add(pair);
  std::vector<std::pair<uint64_t, int64_t>> answers;
  for (int round = 0; round < 20; ++round) {
    const wire::ClockPair next{pair.ticks + dice.between(1, 3'000'000'000),
                               pair.ns + dice.between(0, 1'000'000'000)};
    map.add(next);
    const uint64_t within = pair.ticks + dice.bits() % (next.ticks - pair.ticks);
    answers.emplace_back(within, map.to_ns(within));
    RC_ASSERT(map.to_ns(pair.ticks) == pair.ns);
    RC_ASSERT(pair.ns <= map.to_ns(within));
    RC_ASSERT(map.to_ns(within) <= map.to_ns(within + 1));
    RC_ASSERT(map.to_ns(within + 1) <= next.ns);
    pair = next;
  }
  for (const auto& [ticks, ns] : answers) RC_ASSERT(map.to_ns(ticks) == ns);
}

TEST(TickMap, StillKnowsTheStartOfALongRun) {
  TickMap map;
  for (int64_t second = 0; second < 100'000; ++second) {
    map.add({static_cast<uint64_t>(second) * 2'000'000'000, second * 1'000'000'000});
  }
  EXPECT_NEAR(static_cast<double>(map.to_ns(5'000'000'000)), 2.5e9, 2);
}

RC_GTEST_PROP(DeviceClock, FollowsDriftWithinEachCallsBounds, (uint64_t seed)) {
  Dice dice(seed);
  const int64_t drift = dice.between(-50, 50);
  int64_t truth = dice.between(-1'000'000'000, 1'000'000'000);
  model::Interval carried = kAnyOffset;
  for (int batch = 0; batch < 5; ++batch) {
    std::vector<model::Interval> bounds(dice.between(0, 50));
    for (model::Interval& bound : bounds) {
      truth += drift;
      bound = {truth - dice.between(0, 500), truth + dice.between(0, 2000)};
    }
    const std::vector<int64_t> offsets = device_clock_offsets(bounds, carried);
    RC_ASSERT(offsets.size() == bounds.size());
    for (size_t index = 0; index < bounds.size(); ++index) {
      RC_ASSERT(bounds[index].start <= offsets[index] && offsets[index] <= bounds[index].end);
      if (drift == 0) RC_ASSERT(offsets[index] == offsets[0] && offsets[index] <= truth);
    }
  }
}

RC_GTEST_PROP(WorkJoiner, JoinsHalvesInAnyOrderAcrossDevices, (uint64_t seed)) {
  Dice dice(seed);
  constexpr int kLaunches = 20;
  std::vector<int> halves(size_t{2} * kLaunches);
  std::iota(halves.begin(), halves.end(), 0);
  std::shuffle(halves.begin(), halves.end(), dice.engine());
  WorkJoiner joiner;
  model::Process process;
  for (const int half : halves) {
    const uint64_t id = half / 2 + 1;
    const auto host_ns = static_cast<int64_t>(id * 1000);
    const uint64_t queued = host_ns + (id % 2 == 0 ? 5'000'000 : 9'000'000'000);
    if (half % 2 == 0) {
      joiner.add_launch({.correlation = id, .device = static_cast<uint16_t>(id % 2)}, "k",
                        {host_ns, host_ns + 100});
    } else {
      joiner.add_completion(
          {.correlation = id, .queued = queued, .start = queued + 300, .end = queued + 700});
    }
    if (dice.between(0, 5) == 0) joiner.hand_over(process);
  }
  process.info.open.clear();
  joiner.hand_over(process);
  RC_ASSERT(process.work.size() == size_t{kLaunches} && process.info.open.empty());
  for (const model::Work& work : process.work) {
    RC_ASSERT(work.start == static_cast<int64_t>(work.correlation) * 1000 + 300 &&
              work.end == work.start + 400);
  }
}

}  // namespace gpuwhy::testing
