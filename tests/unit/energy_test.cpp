#include "model/energy.h"

#include <cmath>

#include "property.h"

namespace gpuwhy {
namespace {

using testing::Dice;

constexpr int64_t kMs = 1'000'000;
constexpr int64_t kSecond = 1000 * kMs;
constexpr int64_t kRunMs = 12'000;
constexpr double kCapW = 500;

// A GPU whose power is known for each millisecond, with a sensor that lags, rounds and errs in gain.
struct Simulation {
  Simulation(Dice& dice, bool has_counter) {
    const int64_t periods_ms[] = {1, 10, 20, 100};
    period_ms = periods_ms[dice.between(0, 3)];
    const int64_t averagings_ms[] = {std::max<int64_t>(1, period_ms / 4), period_ms, 1000};
    averaging_ms = averagings_ms[dice.between(0, 2)];
    phase_ms = dice.between(0, period_ms - 1);
    step_j = dice.between(0, 3) == 0 ? 1 : 0.001;
    gain = 1 + static_cast<double>(dice.between(-50, 50)) / 1000;

    // A counter misses nothing, so it must hold under any bursts. Power that is read only now and then holds
    // if the load's extremes are seen at some time.
    const int64_t longest_ms = dice.between(0, 1) == 0 ? 30 : 1500;
    hold(50, 1500);
    hold(has_counter ? 50 : kCapW, 1500);
    while (total_j.size() <= kRunMs) {
      hold(static_cast<double>(dice.between(50, has_counter ? 900 : 500)), dice.between(1, longest_ms));
    }

    const int64_t interval_ms = dice.between(5, 250);
    for (int64_t ms = 1100; ms < kRunMs; ms += interval_ms + dice.between(0, 10)) {
      if (ms > 3000 && dice.between(0, 200) == 0) ms = std::min(ms + dice.between(0, 1500), kRunMs - 1);
      readings.push_back(read(dice, ms, has_counter));
    }
  }

  void hold(double watts, int64_t ms) {
    for (; ms > 0; --ms) total_j.push_back(total_j.back() + watts / 1000);
  }

  Reading read(Dice& dice, int64_t ms, bool has_counter) {
    const int64_t update = ms - (ms - phase_ms) % period_ms;
    Reading reading;
    reading.duration_ns = 2 * kMs;
    reading.time_ns = ms * kMs + dice.between(-kMs, kMs);
    reading.set(Metric::power_cap_w, kCapW);
    const double averaged_j = total_j[update] - total_j[update - averaging_ms];
    reading.set(Metric::power_w, gain * averaged_j * 1000 / static_cast<double>(averaging_ms));
    if (!has_counter) return reading;
    // A reset loses what was counted since the previous read.
    if (!readings.empty() && dice.between(0, 300) == 0) {
      ++breaks;
      lost_j = gain * total_j[update] - readings.back().value(Metric::energy_j).value_or(0);
    }
    reading.energy_breaks = breaks;
    reading.set(Metric::energy_j, std::floor((gain * total_j[update] - lost_j) / step_j + 1e-6) * step_j);
    return reading;
  }

  EnergySeries series() const {
    EnergySeries result({period_ms * kMs, averaging_ms * kMs, step_j});
    for (const Reading& reading : readings) result.add(reading);
    return result;
  }

  double truth(TimeWindow window) const {
    return total_j[window.end_ns / kMs] - total_j[window.begin_ns / kMs];
  }

  int64_t period_ms, averaging_ms, phase_ms;
  double step_j, gain;
  double lost_j = 0;
  uint32_t breaks = 0;
  std::vector<double> total_j{0};
  std::vector<Reading> readings;
};

// One window or thousands, close together or far apart.
std::vector<TimeWindow> some_windows(Dice& dice) {
  const int64_t scales_ms[] = {3, 50, 1000, 9000};
  const int64_t longest = scales_ms[dice.between(0, 3)];
  const int64_t widest_gap = scales_ms[dice.between(0, 3)];
  std::vector<TimeWindow> windows;
  for (int64_t ms = dice.between(1100, 6000); ms < 11'700; ms += dice.between(1, widest_gap)) {
    const int64_t begin = ms;
    ms = std::min<int64_t>(ms + dice.between(1, longest), 11'700);
    windows.push_back({begin * kMs, ms * kMs});
  }
  return windows;
}

void check_bounds(uint64_t seed, bool has_counter) {
  Dice dice(seed);
  const Simulation gpu(dice, has_counter);
  const EnergySeries series = gpu.series();
  for (int round = 0; round < 8; ++round) {
    const std::vector<TimeWindow> windows = some_windows(dice);
    double truth = 0;
    for (const TimeWindow window : windows) truth += gpu.truth(window);
    const Energy energy = series.during(windows);
    RC_ASSERT(energy.known());
    RC_ASSERT(energy.from_counter == has_counter);
    RC_ASSERT(energy.low_j <= truth);
    RC_ASSERT(truth <= energy.high_j);
    RC_ASSERT(energy.low_j <= energy.joules && energy.joules <= energy.high_j);
    if (has_counter)
      RC_ASSERT(std::abs(energy.joules - gpu.gain * truth) <= energy.sampling_uncertainty_j + 1e-6);
  }
}

RC_GTEST_PROP(Energy, TheTruthIsWithinTheBoundsOfACounter, (uint64_t seed)) {
  check_bounds(seed, true);
}

RC_GTEST_PROP(Energy, TheTruthIsWithinTheBoundsOfIntegratedPower, (uint64_t seed)) {
  check_bounds(seed, false);
}

// 300 W, read every 100 ms.
template <class Change>
EnergySeries steady(int64_t seconds, Change change) {
  EnergySeries series({.update_period_ns = 100 * kMs, .averaging_ns = 100 * kMs, .energy_step_j = 0.001});
  for (int64_t ms = 0; ms <= seconds * 1000; ms += 100) {
    Reading reading;
    reading.time_ns = ms * kMs;
    reading.set(Metric::power_cap_w, 400);
    reading.set(Metric::power_w, 300);
    reading.set(Metric::energy_j, 1e9 + 0.3 * static_cast<double>(ms));
    change(ms, reading);
    series.add(reading);
  }
  return series;
}

EnergySeries steady(int64_t seconds) {
  return steady(seconds, [](int64_t, Reading&) {});
}

TEST(Energy, TheBoundsOfALongWindowAreMostlyCalibration) {
  const Energy energy = steady(100).during({10 * kSecond, 70 * kSecond});
  EXPECT_NEAR(energy.joules, 18'000, 0.01);
  EXPECT_FALSE(energy.too_short);
  EXPECT_LE(energy.sampling_uncertainty_j, 4 * 30);
  EXPECT_NEAR(energy.uncertainty_j(), 0.05 * 18'000 + 5 * 60, 200);
}

TEST(Energy, AShortWindowSaysSo) {
  const EnergySeries series = steady(10);
  const Energy energy = series.during({5 * kSecond, 5 * kSecond + 10 * kMs});
  EXPECT_TRUE(energy.too_short);
  EXPECT_NEAR(energy.joules, 3, 0.001);
  EXPECT_EQ(energy.low_j, 0);
  EXPECT_LT(energy.high_j, 9);
  for (int64_t begin = 5 * kSecond; begin < 5 * kSecond + 100 * kMs; begin += 7 * kMs) {
    EXPECT_FALSE(series.during({begin, begin + series.resolution_ns()}).too_short);
  }
}

TEST(Energy, ShortCallsThatFillTheTimeAreBoundedTogether) {
  std::vector<TimeWindow> calls;
  for (int64_t at = kSecond; at < 101 * kSecond; at += kMs) calls.push_back({at, at + kMs * 99 / 100});
  const Energy energy = steady(102).during(calls);
  EXPECT_NEAR(energy.joules, 29'700, 1);
  EXPECT_LT(energy.sampling_uncertainty_j, 0.02 * energy.joules);
}

TEST(Energy, OverlapsCountOnce) {
  const Energy energy =
      steady(10).during({{4 * kSecond, 6 * kSecond}, {kSecond, 5 * kSecond}, {2 * kSecond, 3 * kSecond}});
  EXPECT_EQ(energy.duration_ns, 5 * kSecond);
  EXPECT_NEAR(energy.joules, 1500, 0.01);
}

TEST(Energy, PowerFillsInForAResetOrStuckCounter) {
  const TimeWindow window{kSecond, 9 * kSecond};
  const auto reset = [](int64_t ms, Reading& reading) {
    if (ms >= 5000) reading.set(Metric::energy_j, 0.3 * static_cast<double>(ms - 5000));
  };
  EXPECT_NEAR(steady(10, reset).during(window).joules, 2400, 0.01);
  const Energy stuck =
      steady(10, [](int64_t, Reading& reading) { reading.set(Metric::energy_j, 7); }).during(window);
  EXPECT_FALSE(stuck.from_counter);
  EXPECT_NEAR(stuck.joules, 2400, 0.01);
}

TEST(Energy, WhatIsNotKnownHasAReason) {
  const auto lost_from = [](int64_t from_ms, Absence why) {
    return steady(10, [=](int64_t ms, Reading& reading) {
      if (ms >= from_ms) reading.set_absent(MetricSet::all(), why);
    });
  };
  const TimeWindow window{kSecond, 9 * kSecond};
  EXPECT_EQ(lost_from(0, Absence::no_permission).during(window).absence, "no_permission");
  EXPECT_EQ(lost_from(5000, Absence::device_lost).during(window).absence, "device_lost");
  EXPECT_TRUE(lost_from(5000, Absence::device_lost).during({kSecond, 4 * kSecond}).known());
  EXPECT_EQ(lost_from(5000, Absence::device_lost).during({5000 * kMs, 5001 * kMs}).absence, "device_lost");
  EXPECT_EQ(steady(0).during(window).absence, "too_few_readings");
  EXPECT_EQ(EnergySeries({}).during(window).absence, "too_few_readings");
  EXPECT_EQ(steady(10).during({60 * kSecond, 60 * kSecond + kMs}).absence, "not_covered");
  const auto stuck = [](int64_t ms, Reading& reading) {
    reading.set_absent(Metric::power_w, Absence::not_supported);
    reading.set(Metric::energy_j, static_cast<double>(std::min<int64_t>(ms, 3000)));
  };
  EXPECT_EQ(steady(10, stuck).during(window).absence, "stuck_sensor");
}

TEST(Energy, OnlyTheReadingsAtTheEdgesAreNeeded) {
  EnergySeries series = steady(1000);
  const TimeWindow window{100 * kSecond, 900 * kSecond};
  const Energy before = series.during(window);
  const TimeWindow edges[] = {{99 * kSecond, 101 * kSecond}, {899 * kSecond, 901 * kSecond}};
  series.keep_only(edges);
  EXPECT_LT(series.size(), 100U);
  const Energy after = series.during(window);
  EXPECT_EQ(std::tuple(after.joules, after.low_j, after.high_j),
            std::tuple(before.joules, before.low_j, before.high_j));
}

}  // namespace
}  // namespace gpuwhy
