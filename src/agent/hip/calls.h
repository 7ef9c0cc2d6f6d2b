#pragma once

#include "agent/hip/abi.h"
#include "wire/records.h"

namespace gpuwhy::agent::hip {

// What a HIP call tells about the work that it makes. The SDK sees work only as HSA does, with no stream or
// graph, and a copy or fill that runs as a kernel has no size there.
struct Origin {
  uint64_t correlation;  // 0 outside a call
  int64_t bytes;         // negative if unknown
  uint32_t stream;
  uint32_t graph;
  wire::Direction direction;
  bool bytes_counted;  // by an earlier piece of the same copy or fill
};

// Of the HIP call that this thread is in.
extern __thread Origin current_origin;

abi::Status trace_calls();

}  // namespace gpuwhy::agent::hip
