// CUPTI's records of finished work, and the buffers that they come in.
#pragma once

#include "agent/cuda/abi.h"

namespace gpuwhy::agent::cuda {

Result enable_activity();
// Only once the driver is up.
void enable_unified_memory();
void disable_activity();

// A buffer that holds one unfinished kernel stays with CUPTI, unless this is the last time. Then that
// kernel's record comes without an end, and is never completed.
void flush_activity(bool last);

// For versions whose overhead records name the calling thread by its pthread_t.
void remember_thread(uint32_t id);

// Whether a kernel with this correlation or a later one has been delivered, or any record was dropped.
bool is_accounted_for(uint32_t correlation);

}  // namespace gpuwhy::agent::cuda
