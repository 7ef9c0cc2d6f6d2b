// The agent stamps events with the cycle counter, which is cheaper to read than any clock. Pairs of
// counter and CLOCK_BOOTTIME readings turn the stamps into times later, outside the program.
#pragma once

#include <cstdint>
#include <ctime>

namespace gpuwhy::wire {

constexpr int64_t kNsPerSecond = 1'000'000'000;

inline int64_t clock_ns(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kNsPerSecond + now.tv_nsec;
}

// Without `use_counter`, a tick is a nanosecond of CLOCK_BOOTTIME.
inline uint64_t read_ticks(bool use_counter) {
  if (use_counter) [[likely]] {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t ticks = 0;
    asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#endif
  }
  return clock_ns(CLOCK_BOOTTIME);
}

struct ClockPair {
  uint64_t ticks;
  int64_t ns;
};

// The tightest of a few tries, since an interrupt can fall between the readings.
inline ClockPair read_clock_pair(bool use_counter) {
  ClockPair best{};
  uint64_t best_spread = UINT64_MAX;
  for (int attempt = 0; attempt < 4; ++attempt) {
    const uint64_t before = read_ticks(use_counter);
    const int64_t ns = clock_ns(CLOCK_BOOTTIME);
    if (!use_counter) return {static_cast<uint64_t>(ns), ns};
    const uint64_t spread = read_ticks(use_counter) - before;
    if (spread < best_spread) {
      best_spread = spread;
      best = {before + spread / 2, ns};
    }
  }
  return best;
}

}  // namespace gpuwhy::wire
