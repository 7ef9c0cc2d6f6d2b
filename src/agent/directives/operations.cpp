#include "agent/directives/operations.h"

#include "agent/core/notices.h"
#include "agent/gpu/runtime.h"

namespace gpuwhy::agent::directives {
namespace {

constexpr const char* kTimedOnHost =
    "OpenMP offloaded to the host's own processors, so kernel and copy times are host-side; if a GPU was "
    "meant, check the compiler's offload target and OMP_DEFAULT_DEVICE";
constexpr const char* kNotTimed =
    "no vendor tracer covered a GPU that OpenMP, OpenACC or Kokkos used, so its kernels and copies are "
    "counted among the calls, and the times of those calls and of the constructs are host-side; for device "
    "times, trace cuda or hip too, and mend what other warnings say of them";

uint64_t last_call = 0;
bool told_of_host_times = false;
bool told_of_missing_times = false;

int64_t now_ns() {
  return wire::clock_ns(CLOCK_BOOTTIME);
}

const CallUnderWay* innermost_call(const Thread& thread, const char* name) {
  if (thread.calls_under_way == 0) return nullptr;
  const CallUnderWay& call = thread.calls[thread.calls_under_way - 1];
  return call.name == name ? &call : nullptr;
}

void tell_once(bool& told, const char* text) {
  if (!wire::load(told) && wire::replace(told, false, true)) notice(text);
}

}  // namespace

bool has_vendor_tracer(Hardware hardware) {
  const bool unknown = hardware == Hardware::unknown;
  return ((unknown || hardware == Hardware::nvidia) && gpu::is_claimed(gpu::kNvidiaWork)) ||
         ((unknown || hardware == Hardware::amd) && gpu::is_claimed(gpu::kAmdWork));
}

void begin_call(Thread& thread, const char* call, wire::CallKind kind, int64_t bytes) {
  const uint64_t correlation = gpu::correlation_of(gpu::Counter::directives, wire::add(last_call, 1) + 1);
  gpu::begin_call(thread, {.name = call, .kind = kind, .correlation = correlation, .bytes = bytes}, now_ns);
}

void end_call(Thread& thread, const char* call) {
  if (const CallUnderWay* begun = innermost_call(thread, call)) {
    gpu::end_call(thread, call, begun->record.correlation, 0, now_ns);
  }
}

void end_operation(Thread& thread, const Operation& operation) {
  const CallUnderWay* begun = innermost_call(thread, operation.call);
  if (begun == nullptr) return;
  const int64_t end = now_ns();
  const bool timed = operation.host_device != kNoDevice;
  // Threads run their work side by side, so each is a stream.
  const wire::Work work{.head = gpu::work_head(intern_essential(thread, operation.name), thread.id),
                        .start = timed ? begun->record.start : 0,
                        .end = timed ? end : 0,
                        .correlation = begun->record.correlation,
                        .bytes = operation.bytes,
                        .device = timed ? operation.host_device : uint16_t{0},
                        .kind = operation.kind,
                        .direction = operation.direction};
  gpu::end_call(thread, operation.call, work.correlation, 0, [end] { return end; });
  gpu::record_work(thread, work);
  timed ? tell_once(told_of_host_times, kTimedOnHost) : tell_once(told_of_missing_times, kNotTimed);
}

void record_allocation(Thread& thread, const char* call, int64_t bytes) {
  const int64_t now = now_ns();
  gpu::record_call(thread, {.name = call, .kind = wire::CallKind::allocate, .bytes = bytes}, 0, now, now);
}

}  // namespace gpuwhy::agent::directives
