#include "agent/cuda/activity.h"

#include <pthread.h>

#include <cstdlib>

#include "agent/core/id_map.h"
#include "agent/core/notices.h"
#include "agent/core/settings.h"
#include "agent/cuda/cupti.h"
#include "agent/cuda/devices.h"
#include "agent/gpu/runtime.h"

namespace gpuwhy::agent::cuda {
namespace {

using wire::Direction;
using wire::Tallied;

// Small, because a busy program's buffer comes back only when it is full, and a kill loses it.
constexpr size_t kBufferBytes = 256 << 10;
constexpr Kind kKinds[] = {kConcurrentKernel, kMemcpy, kMemset, kPeerMemcpy, kOverhead};

uint64_t lent_bytes = 0;
IdMap<10> threads_by_handle;
bool last_flush = false;
bool any_dropped = false;
bool counts_unified_memory = false;
uint32_t newest_kernel = 0;

// With none, CUPTI drops records and counts them. They come from the heap, because a profiler that takes
// CUPTI over unnoticed gets them back and may free them.
void lend_buffer(uint8_t** buffer, size_t* bytes, size_t* most_records) {
  const KeepErrno keep;
  const bool refuse =
      wire::load(lent_bytes) >= settings().memory_bytes && cupti.version >= kFirstToTakeNoBuffer;
  *buffer = refuse ? nullptr : static_cast<uint8_t*>(malloc(kBufferBytes));
  *bytes = *buffer != nullptr ? kBufferBytes : 0;
  *most_records = 0;
  wire::add(lent_bytes, *bytes);
}

uint32_t thread_of(const OverheadRecord& overhead) {
  if (overhead.object_kind != kObjectThread) return 0;
  return cupti.version >= kFirstWithOverheadThreads ? overhead.thread
                                                    : threads_by_handle.find(overhead.thread + uint64_t{1});
}

template <class Record>
void record_timed(Thread& thread, const Record& record, wire::NameId name, uint32_t correlation,
                  wire::Work work) {
  // It is still running, and so stays open.
  if (record.end == 0 && wire::load(last_flush)) return;
  work.head = gpu::work_head(name, record.stream);
  work.start = record.end != 0 ? to_boot_time(record.start) : 0;
  work.end = to_boot_time(record.end);
  work.correlation = gpu::correlation_of(gpu::Counter::cuda, correlation);
  work.device = device_by_ordinal(record.device);
  gpu::record_work(thread, work);
}

void record_kernel(Thread& thread, const KernelRecord& kernel) {
  if (static_cast<int32_t>(kernel.correlation - wire::load(newest_kernel)) > 0)
    wire::store(newest_kernel, kernel.correlation);
  const auto small = [](uint32_t size) { return static_cast<uint16_t>(size); };
  record_timed(thread, kernel, gpu::intern_kernel(thread, kernel.name != nullptr ? kernel.name : "(unnamed)"),
               kernel.correlation,
               {.bytes = wire::kUnknownBytes,
                .grid = {kernel.grid[0], kernel.grid[1], kernel.grid[2]},
                .block = {small(kernel.block[0]), small(kernel.block[1]), small(kernel.block[2])},
                .registers = kernel.registers,
                .shared_bytes = kernel.static_shared_bytes + kernel.dynamic_shared_bytes,
                .graph = kernel.graph});
}

// "A" is a CUDA array, which is on the device.
Direction direction_of(CopyKind kind) {
  if (kind == kHtoD || kind == kHtoA) return Direction::h2d;
  if (kind == kDtoH || kind == kAtoH) return Direction::d2h;
  if (kind >= kAtoA && kind <= kDtoD) return Direction::d2d;
  return kind == kHtoH ? Direction::h2h : kind == kPtoP ? Direction::p2p : Direction::unknown;
}

void record_copy(Thread& thread, const CopyRecord& copy) {
  const bool fill = copy.kind == kMemset;
  const bool peer = copy.kind == kPeerMemcpy;
  const bool pageable = !fill && (copy.source_kind == kPageable || copy.destination_kind == kPageable);
  const char* name = fill ? "Memset" : pageable ? "Memcpy (Pageable)" : "Memcpy";
  record_timed(thread, copy, intern_essential(thread, name), peer ? copy.peer_correlation : copy.correlation,
               {.bytes = static_cast<int64_t>(copy.bytes),
                .graph = peer ? copy.peer_graph : copy.graph,
                .kind = fill ? wire::WorkKind::fill : wire::WorkKind::copy,
                .direction = fill   ? Direction::unknown
                             : peer ? Direction::p2p
                                    : direction_of(copy.copy_kind)});
}

void record_overhead(Thread& thread, const OverheadRecord& overhead) {
  if (overhead.start == 0 || overhead.end < overhead.start) return;
  const auto record_as = [&](const char* name, wire::CallKind kind) {
    gpu::record_call(thread, {name, kind, 0}, 0, to_boot_time(overhead.start), to_boot_time(overhead.end),
                     thread_of(overhead));
  };
  switch (overhead.overhead_kind) {
    case kDriverCompiler:
      return record_as("(JIT compilation)", wire::CallKind::compile);
    case kModuleLoading:
      return record_as("(module loading)", wire::CallKind::compile);
    case kLazyLoading:
      return record_as("(lazy function loading)", wire::CallKind::compile);
    case kCommandBufferFull:
      return record_as("(launch queue full)", wire::CallKind::other);
    // Flushing is not among these, as it happens beside the program's threads.
    case kInstrumentation:
    case kTracerResource:
    case kBufferRequest:
      return tally(thread, Tallied::vendor_ns, static_cast<int64_t>(overhead.end - overhead.start));
  }
}

void record_counter(Thread& thread, const CounterRecord& counter) {
  const auto migration = [&](Direction direction, uint32_t device) {
    gpu::record_work(thread, {.head = gpu::work_head(intern_essential(thread, "Unified memory migration"), 0),
                              .start = to_boot_time(counter.start),
                              .end = to_boot_time(counter.end),
                              .bytes = static_cast<int64_t>(counter.value),
                              .device = device_by_ordinal(device),
                              .kind = wire::WorkKind::copy,
                              .direction = direction});
  };
  const auto count = [&](const char* name, uint64_t amount) {
    if (recording()) tally(thread, Tallied::named, static_cast<int64_t>(amount), name);
  };
  switch (counter.counter_kind) {
    case kBytesHtoD:
      return migration(Direction::h2d, counter.destination);
    case kBytesDtoH:
      return migration(Direction::d2h, counter.source);
    case kBytesDtoD:
      return migration(Direction::p2p, counter.destination);
    case kCpuFault:
      return count("unified memory: CPU page faults", 1);
    case kGpuFault:
      return count("unified memory: GPU page faults", counter.value);
    case kThrashing:
      return count("unified memory: thrashing", 1);
  }
}

void decode(Thread& thread, const void* record) {
  switch (*static_cast<const Kind*>(record)) {
    case kConcurrentKernel:
      return record_kernel(thread, *static_cast<const KernelRecord*>(record));
    case kMemcpy:
    case kMemset:
    case kPeerMemcpy:
      return record_copy(thread, *static_cast<const CopyRecord*>(record));
    case kOverhead:
      return record_overhead(thread, *static_cast<const OverheadRecord*>(record));
    case kUnifiedMemoryCounter:
      return record_counter(thread, *static_cast<const CounterRecord*>(record));
  }
}

void count_dropped(void* context, uint32_t stream) {
  size_t dropped = 0;
  if (cupti.ActivityGetNumDroppedRecords(context, stream, &dropped) != kSuccess || dropped == 0) return;
  wire::store(any_dropped, true);
  if (Thread* thread = thread_for(wire::kCuda))
    tally(*thread, Tallied::vendor_dropped, static_cast<int64_t>(dropped));
}

void take_buffer_back(void* context, uint32_t stream, uint8_t* buffer, size_t bytes, size_t used) {
  if (buffer == nullptr) return;
  const KeepErrno keep;
  Thread* thread = thread_for(wire::kCuda);
  // Only CUPTI knows how long its records are.
  for (const void* record = nullptr;
       used > 0 && cupti.ActivityGetNextRecord(buffer, used, &record) == kSuccess;) {
    thread != nullptr ? decode(*thread, record) : count_drop();
  }
  count_dropped(context, stream);
  // One of another size was lent by someone who registered before us.
  if (bytes != kBufferBytes) return;
  free(buffer);
  wire::add(lent_bytes, -kBufferBytes);
}

}  // namespace

Result enable_activity() {
  cupti.SetThreadIdType(kSystemThreadIds);
  if (const Result result = cupti.ActivityRegisterCallbacks(lend_buffer, take_buffer_back);
      result != kSuccess)
    return result;
  for (const Kind kind : kKinds) {
    const Result result = cupti.ActivityEnable(kind);
    if (result == kSuccess || kind == kOverhead) continue;
    if (kind == kConcurrentKernel) return result;
    notice(Text() << "some CUDA copies or fills are not traced: CUPTI answered " << describe(result));
  }
  return kSuccess;
}

void enable_unified_memory() {
  if ((settings().sources & wire::kUnifiedMemory) == 0 || !wire::replace(counts_unified_memory, false, true))
    return;
  CounterConfiguration counters[] = {{kAllDevices, kBytesHtoD, 0, 1}, {kAllDevices, kBytesDtoH, 0, 1},
                                     {kAllDevices, kCpuFault, 0, 1},  {kAllDevices, kGpuFault, 0, 1},
                                     {kAllDevices, kThrashing, 0, 1}, {kAllDevices, kBytesDtoD, 0, 1}};
  Result result = cupti.ActivityConfigureUnifiedMemoryCounter(counters, std::size(counters));
  if (result == kSuccess) result = cupti.ActivityEnable(kUnifiedMemoryCounter);
  if (result != kSuccess)
    notice(Text() << "unified memory is not traced: CUPTI answered " << describe(result));
}

void disable_activity() {
  for (const Kind kind : kKinds) {
    if (kind != kConcurrentKernel || cupti.version != kFragileVersion) cupti.ActivityDisable(kind);
  }
  if (wire::load(counts_unified_memory)) cupti.ActivityDisable(kUnifiedMemoryCounter);
}

void flush_activity(bool last) {
  wire::store(last_flush, last);
  if (last || cupti.version != kFragileVersion) cupti.ActivityFlushAll(last ? kFlushForced : 0);
  count_dropped(nullptr, 0);
}

void remember_thread(uint32_t id) {
  const uint64_t key = static_cast<uint32_t>(pthread_self()) + uint64_t{1};
  if (threads_by_handle.find(key) != id) threads_by_handle.set(key, id);
}

bool is_accounted_for(uint32_t correlation) {
  return wire::load(any_dropped) || static_cast<int32_t>(wire::load(newest_kernel) - correlation) >= 0;
}

}  // namespace gpuwhy::agent::cuda
