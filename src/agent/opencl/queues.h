// Command queues. Each is made with profiling on, and a program that did not ask for that is not shown it.
#pragma once

#include <span>

#include "agent/opencl/layer.h"

namespace gpuwhy::agent::opencl {

struct PendingList {
  uint32_t first;  // 0 if empty
  uint32_t last;
};

struct Queue {
  static constexpr size_t kMostProperties = 16;

  cl_command_queue handle;  // null once the program has released it
  uint32_t references;
  uint32_t stream;
  uint16_t device;
  bool in_order;
  bool hides_profiling;
  uint32_t collecting;  // held by the one thread that is asking the runtime about `asked`
  uint32_t in_flight;
  uint32_t launches;
  PendingList enqueued;
  PendingList asked;
  cl_event unreleased;
  size_t property_count;  // as the program gave them
  cl_queue_properties properties[kMostProperties];
};

// Null for a queue that we do not know: there were too many, or it cannot be profiled.
Queue* find_queue(cl_command_queue handle);
std::span<Queue> all_queues();

inline uint32_t stream_of(const Queue* queue) {
  return queue != nullptr ? queue->stream : 0;
}

}  // namespace gpuwhy::agent::opencl
