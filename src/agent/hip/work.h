// Kernels, copies and fills: seen on the launching thread as they are enqueued, and in the buffer once done.
#pragma once

#include "agent/core/thread.h"
#include "agent/hip/abi.h"

namespace gpuwhy::agent::hip {

abi::Status trace_work();

// False if it is of another kind.
bool take_work_record(Thread& thread, const abi::RecordHeader& header);

// Whether the record reaches as far as we read it. Counts it as lost if not.
bool is_whole(Thread& thread, const void* record, size_t bytes);

}  // namespace gpuwhy::agent::hip
