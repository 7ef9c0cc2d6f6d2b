// The kernels, copies and allocations that a directive runtime reports. They are recorded only for devices
// that no vendor's tracer covers, which would see them again, and with the device's own times.
#pragma once

#include "agent/core/devices.h"
#include "agent/core/thread.h"

namespace gpuwhy::agent::directives {

enum class Hardware : uint8_t { unknown, host, nvidia, amd };

bool has_vendor_tracer(Hardware hardware);

struct Operation {
  const char* call;  // a literal
  const char* name;  // of the work
  wire::WorkKind kind;
  wire::Direction direction = wire::Direction::unknown;
  int64_t bytes = wire::kUnknownBytes;
  // Only for a device that finishes the work within the call. Elsewhere the call just enqueues it, and its
  // duration stays unknown.
  uint16_t host_device = kNoDevice;
};

// Both on one thread, with the same literal. An end without a beginning does nothing.
void begin_call(Thread& thread, const char* call, wire::CallKind kind, int64_t bytes = 0);
void end_call(Thread& thread, const char* call);
void end_operation(Thread& thread, const Operation& operation);

// For runtimes that tell of an allocation only when it is made.
void record_allocation(Thread& thread, const char* call, int64_t bytes);

}  // namespace gpuwhy::agent::directives
