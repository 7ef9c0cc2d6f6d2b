#include "agent/hip/paging.h"

#include <utility>

#include "agent/core/notices.h"
#include "agent/gpu/runtime.h"
#include "agent/hip/devices.h"
#include "agent/hip/sdk.h"
#include "agent/hip/work.h"

namespace gpuwhy::agent::hip {
namespace {

// Buffer kinds; 0 for those that are not traced.
int32_t paired_kind = 0;
int32_t unpaired_kind = 0;
int32_t migration_kind = 0;
int32_t fault_kind = 0;
int32_t dropped_kind = 0;

int64_t faults = 0;

// The latest migrations that began. The driver runs only a few at once.
struct Begun {
  uint64_t first_byte;
  uint64_t time;
};
Begun begun[64];
uint32_t begun_count = 0;

void add_migration(Thread& thread, uint64_t start, uint64_t end, uint64_t bytes, abi::Id from, abi::Id to) {
  using wire::Direction;
  const uint16_t source = device_of(from);
  const uint16_t target = device_of(to);
  const uint16_t device = target != kNoDevice ? target : source;
  const Direction direction =
      source == kNoDevice ? Direction::h2d : (target == kNoDevice ? Direction::d2h : Direction::p2p);
  gpu::record_work(thread, {.head = gpu::work_head(intern_essential(thread, "Page migration"),
                                                   gpu::stream_key(UINT64_MAX >> 8, device)),
                            .start = static_cast<int64_t>(start),
                            .end = static_cast<int64_t>(end),
                            .bytes = static_cast<int64_t>(bytes),
                            .device = device,
                            .kind = wire::WorkKind::copy,
                            .direction = direction});
}

void take(Thread& thread, const abi::PairedPagingRecord& record) {
  if (record.operation == abi::kFault) ++faults;
  if (record.operation != abi::kMigration) return;
  add_migration(thread, record.start, record.end, record.last_byte + 1 - record.first_byte,
                agent_with_gpu_id(record.from_gpu_id), agent_with_gpu_id(record.to_gpu_id));
}

void take(Thread& thread, const abi::PagingRecord& record) {
  if (record.operation == abi::kFaultStart) {
    ++faults;
  } else if (record.operation == abi::kDroppedEvents) {
    tally(thread, wire::Tallied::vendor_dropped, abi::read_at<uint32_t>(&record.first_byte, 0));
  } else if (record.operation == abi::kMigrationStart) {
    begun[begun_count++ % std::size(begun)] = {record.first_byte, record.time};
  } else if (record.operation == abi::kMigrationEnd) {
    Begun* start = std::find_if(begun, std::end(begun), [&](const Begun& one) {
      return one.time != 0 && one.first_byte == record.first_byte;
    });
    add_migration(thread, start != std::end(begun) ? std::exchange(start->time, 0) : 0, record.time,
                  record.last_byte + 1 - record.first_byte, record.from, record.to);
  }
}

void take(Thread& thread, const abi::MigrationRecord& record) {
  add_migration(thread, record.start, record.end, record.end_byte - record.first_byte, record.from,
                record.to);
}

void take(Thread& thread, const abi::DroppedEventsRecord& record) {
  tally(thread, wire::Tallied::vendor_dropped, record.count);
}

template <class Record>
void take_as(Thread& thread, const void* payload) {
  if (is_whole(thread, payload, sizeof(Record))) take(thread, *static_cast<const Record*>(payload));
}

// Development versions of 0.5 have either form, so the version does not tell.
bool has_record_for_each_end(int32_t kind) {
  const char* name = nullptr;
  session.sdk.query_buffer_tracing_kind_operation_name(kind, abi::kMigrationStart, &name, nullptr);
  return name != nullptr && std::string_view(name).ends_with("_START");
}

}  // namespace

void trace_paging() {
  bool traced = false;
  if (const int32_t kind = buffer_kind("PAGE_MIGRATION")) {
    (has_record_for_each_end(kind) ? unpaired_kind : paired_kind) = kind;
    traced = add_to_buffer(kind) == 0;
  } else {
    migration_kind = buffer_kind("KFD_PAGE_MIGRATE");
    fault_kind = buffer_kind("KFD_PAGE_FAULT");
    dropped_kind = buffer_kind("KFD_EVENT_DROPPED_EVENTS");
    traced = migration_kind != 0 && add_to_buffer(migration_kind) == 0 && add_to_buffer(fault_kind) == 0;
    if (traced) add_to_buffer(dropped_kind);
  }
  if (!traced)
    notice(
        "unified memory is not traced, because rocprofiler-sdk refused; it needs an amdgpu driver that "
        "reports page events");
}

void take_paging_record(Thread& thread, const abi::RecordHeader& header) {
  const auto kind = static_cast<int32_t>(header.kind);
  if (kind == 0) return;
  if (kind == paired_kind) take_as<abi::PairedPagingRecord>(thread, header.payload);
  if (kind == unpaired_kind) take_as<abi::PagingRecord>(thread, header.payload);
  if (kind == migration_kind) take_as<abi::MigrationRecord>(thread, header.payload);
  if (kind == dropped_kind) take_as<abi::DroppedEventsRecord>(thread, header.payload);
  if (kind == fault_kind) ++faults;
}

void finish_paging_records(Thread& thread) {
  if (faults > 0 && recording()) tally(thread, wire::Tallied::named, faults, "GPU page faults");
  faults = 0;
}

}  // namespace gpuwhy::agent::hip
