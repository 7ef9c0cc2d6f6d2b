// Finding and loading CUPTI, and reading its clock.
#pragma once

#include "agent/core/system.h"
#include "agent/cuda/abi.h"

namespace gpuwhy::agent::cuda {

struct Cupti {
  Result (*GetVersion)(uint32_t*);
  Result (*GetResultString)(Result, const char**);
  Result (*GetTimestamp)(uint64_t*);
  Result (*GetCallbackName)(Domain, uint32_t, const char**);
  Result (*GetDeviceId)(void*, uint32_t*);
  Result (*Subscribe)(void**, Callback, void*);
  Result (*Subscribe_v2)(void**, Callback, void*, SubscriberParameters*);  // null before CUDA 13
  Result (*Unsubscribe)(void*);
  Result (*EnableCallback)(uint32_t, void*, Domain, uint32_t);
  Result (*SetThreadIdType)(ThreadIdType);
  Result (*ActivityRegisterCallbacks)(BufferRequested, BufferCompleted);
  Result (*ActivityEnable)(Kind);
  Result (*ActivityDisable)(Kind);
  Result (*ActivityConfigureUnifiedMemoryCounter)(CounterConfiguration*, uint32_t);
  Result (*ActivityFlushAll)(uint32_t);
  Result (*ActivityGetNextRecord)(uint8_t*, size_t, const void**);
  Result (*ActivityGetNumDroppedRecords)(void*, uint32_t, size_t*);

  uint32_t version;
  int64_t clock_offset_ns;
  Text path;
};

extern constinit Cupti cupti;

// Empty, or why it failed and what to do.
Text load_cupti();

// A function of the driver's that is loaded already. Null if it has none of that name.
void* driver_function(const char* name);

const char* describe(Result result);

// CUPTI keeps wall-clock time. It can be given another clock, but that would stay with it for a profiler that
// the program starts later. Call this now and then, as the wall clock can be set.
void align_clocks();

inline int64_t to_boot_time(uint64_t stamp) {
  return stamp == 0 ? 0 : static_cast<int64_t>(stamp + wire::load(cupti.clock_offset_ns));
}

// By CUPTI's clock, so that calls and their work agree whatever happens to it.
inline int64_t now_ns() {
  uint64_t stamp = 0;
  cupti.GetTimestamp(&stamp);
  return to_boot_time(stamp);
}

}  // namespace gpuwhy::agent::cuda
