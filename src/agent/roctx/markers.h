// What a ROCTx call means to us, whether we stood in front of it or rocprofiler-sdk tells of it.
#pragma once

#include "agent/core/ranges.h"

namespace gpuwhy::agent::roctx {

// True while this thread passes a call on to the real library, which may report it to the SDK.
bool is_passing_on();

inline void mark(const char* message) {
  if (Thread* thread = thread_for(wire::kRoctx)) agent::mark(*thread, message);
}

inline void push(const char* message) {
  if (Thread* thread = thread_for(wire::kRoctx)) push_range(*thread, kRoctxStack, message);
}

inline void pop() {
  if (Thread* thread = thread_for(wire::kRoctx)) pop_range(*thread, kRoctxStack);
}

// `id` is the one that the program gets.
void start(uint64_t id, const char* message);
void stop(uint64_t id);

// For the whole process, as rocprofv3 takes it, whichever thread the program names.
void set_paused(bool paused);

}  // namespace gpuwhy::agent::roctx
