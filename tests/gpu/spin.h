// Kernels of known duration, by the device's own timer.
#pragma once

#include <cstdint>

#include "cuda_or_hip.h"

struct Duration {
  uint64_t ticks;
  uint64_t ns;
};

__device__ inline uint64_t device_ticks() {
#if defined(__HIP_DEVICE_COMPILE__)
  return wall_clock64();
#elif defined(__HIPCC__)
  return 0;         // the pass for the host, in which old headers do not declare that
#else
  uint64_t ns = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
  return ns;
#endif
}

// A turn takes over a nanosecond, so counting turns ends the loop only if the timer stands still.
__device__ inline void spin(Duration duration) {
  const uint64_t start = device_ticks();
  for (uint64_t turn = 0; turn < duration.ns && device_ticks() - start < duration.ticks; ++turn) {
  }
}

inline Duration microseconds(uint64_t count) {
  static const uint64_t ticks_per_ms = [] {
#if !defined(__HIPCC__)
    return 1'000'000;
#elif HIP_VERSION < 50600000
    return 25'000;  // such a runtime cannot be asked; this is the rate of MI100 and MI200
#else
    int kilohertz = 0;
    CHECK(hipDeviceGetAttribute(&kilohertz, hipDeviceAttributeWallClockRate, 0));
    return kilohertz;
#endif
  }();
  return {count * ticks_per_ms / 1000, count * 1000};
}
