#include "agent/cuda/activity.h"

#include <bit>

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

uint8_t* buffers = nullptr;
size_t buffer_count = 0;
uint64_t lent[wire::kMostAgentBytes / kBufferBytes / 64];
bool last_flush = false;
bool any_dropped = false;
bool counts_unified_memory = false;
uint32_t newest_kernel = 0;

// With none, CUPTI drops records and counts them.
void lend_buffer(uint8_t** buffer, size_t* bytes, size_t* most_records) {
  *buffer = nullptr;
  *bytes = 0;
  *most_records = 0;
  for (size_t first = 0; first < buffer_count; first += 64) {
    uint64_t& word = lent[first / 64];
    for (uint64_t taken = wire::load(word); taken != UINT64_MAX; taken = wire::load(word)) {
      const int bit = std::countr_one(taken);
      if (first + bit >= buffer_count) return;
      if (!wire::replace(word, taken, taken | uint64_t{1} << bit)) continue;
      *buffer = buffers + (first + bit) * kBufferBytes;
      *bytes = kBufferBytes;
      return;
    }
  }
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
                     overhead.object_kind == kObjectThread ? overhead.thread : 0);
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

void take_buffer_back(void* context, uint32_t stream, uint8_t* buffer, size_t /*bytes*/, size_t used) {
  if (buffer < buffers || buffer >= buffers + buffer_count * kBufferBytes) return;
  Thread* thread = thread_for(wire::kCuda);
  // Only CUPTI knows how long its records are.
  for (const void* record = nullptr;
       used > 0 && cupti.ActivityGetNextRecord(buffer, used, &record) == kSuccess;) {
    thread != nullptr ? decode(*thread, record) : count_drop();
  }
  count_dropped(context, stream);
  const size_t index = (buffer - buffers) / kBufferBytes;
  wire::set_bits(lent[index / 64], uint64_t{1} << index % 64, false);
}

}  // namespace

Result enable_activity() {
  buffers = static_cast<uint8_t*>(map_private(settings().memory_bytes));
  buffer_count = buffers != nullptr ? settings().memory_bytes / kBufferBytes : 0;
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
  for (const Kind kind : kKinds) cupti.ActivityDisable(kind);
  if (wire::load(counts_unified_memory)) cupti.ActivityDisable(kUnifiedMemoryCounter);
}

void flush_activity(bool last) {
  wire::store(last_flush, last);
  cupti.ActivityFlushAll(last ? kFlushForced : 0);
  count_dropped(nullptr, 0);
}

bool is_accounted_for(uint32_t correlation) {
  return wire::load(any_dropped) || static_cast<int32_t>(wire::load(newest_kernel) - correlation) >= 0;
}

}  // namespace gpuwhy::agent::cuda
