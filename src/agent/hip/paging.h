// Unified memory: the driver's page migrations become copies, and its GPU page faults are counted.
#pragma once

#include "agent/core/thread.h"
#include "agent/hip/abi.h"

namespace gpuwhy::agent::hip {

void trace_paging();
void take_paging_record(Thread& thread, const abi::RecordHeader& header);
void finish_paging_records(Thread& thread);  // after each buffer

}  // namespace gpuwhy::agent::hip
