#include "agent/hip/rccl.h"

#include <unistd.h>

#include "agent/core/id_map.h"
#include "agent/core/libraries.h"
#include "agent/core/notices.h"
#include "agent/gpu/runtime.h"
#include "agent/hip/rccl_table.h"
#include "agent/hip/sdk.h"

namespace gpuwhy::agent::hip {
namespace {

using wire::CallKind;
using Query = int(uint64_t communicator, int* answer);

// RCCL lets only one thread at a time use a communicator.
struct Communicator {
  uint64_t id;      // the same in all ranks; 0 if we did not see it made
  uint32_t number;  // 0 until it is first used
  uint32_t size;
  uint32_t collectives;
  uint32_t splits;
};

// The outermost call of a thread: some collectives are made of sends and receives.
struct Underway {
  uint32_t depth;
  bool recorded;
  OuterCall outer;
  wire::Exchange exchange;
};

constexpr uint32_t kMostCommunicators = 2048;
Communicator communicators[kMostCommunicators];
IdMap<12> places;  // 1 + the index; a handle keeps its place when it is used again
uint32_t places_used = 0;
uint32_t local_groups = 0;

const RcclShape* shapes[kMostOperations];
Query* query_size = nullptr;
Query* query_rank = nullptr;
__thread Underway underway;

// Null if there are too many.
Communicator* communicator_of(uint64_t handle) {
  if (handle == 0) return nullptr;
  uint32_t place = places.find(handle);
  if (place == 0) {
    if (wire::load(places_used) >= kMostCommunicators) return nullptr;
    place = wire::add(places_used, 1) + 1;
    if (place > kMostCommunicators || !places.set(handle, place)) return nullptr;
  }
  return &communicators[place - 1];
}

void renew(uint64_t handle, uint64_t id) {
  if (Communicator* communicator = communicator_of(handle)) *communicator = {id};
}

uint64_t hash_of(std::string_view bytes) {
  return uint64_t{hash_text(bytes, 1)} << 32 | hash_text(bytes, 2) | 1;
}

template <size_t Count>
uint64_t hash_of(const uint64_t (&numbers)[Count]) {
  return hash_of({reinterpret_cast<const char*>(numbers), sizeof numbers});
}

// Not before its first use, since one that does not block may still be starting when it is handed out.
void describe(Thread& thread, Communicator& communicator, uint64_t handle) {
  int size = 0;
  int rank = 0;
  if (query_size == nullptr || query_rank == nullptr || query_size(handle, &size) != 0 ||
      query_rank(handle, &rank) != 0)
    size = 0;
  communicator.size = size;
  communicator.number = new_communicator_number();
  describe_communicator(thread, communicator.number, nullptr, communicator.id, size, rank);
}

int64_t bytes_of(const RcclShape& shape, const void* payload, uint32_t ranks) {
  const auto type = abi::argument<uint32_t>(payload, shape.type);
  uint64_t count = 0;
  if (shape.role != RcclRole::uneven_collective) {
    count = abi::argument<size_t>(payload, shape.count);
  } else if (const auto* counts = abi::argument<const size_t*>(payload, shape.count)) {
    for (const size_t one : std::span(counts, ranks)) count += one;
  }
  return type < std::size(kRcclTypeBytes) ? static_cast<int64_t>(count * kRcclTypeBytes[type]) : 0;
}

// Collectives are numbered also while recording is off, so that the ranks agree.
wire::Exchange exchange_of(Thread& thread, const RcclShape& shape, const void* payload) {
  if (shape.count < 0) return {.kind = CallKind::communicate};
  wire::Exchange exchange{.kind = CallKind::collective};
  if (shape.role == RcclRole::send) exchange.kind = CallKind::send;
  if (shape.role == RcclRole::receive) exchange.kind = CallKind::receive;
  if (shape.peer >= 0) exchange.peer = std::max(abi::argument<int32_t>(payload, shape.peer), -1) + 1U;
  const auto handle = abi::argument<uint64_t>(payload, shape.communicator);
  Communicator* communicator = communicator_of(handle);
  if (communicator != nullptr) {
    if (communicator->number == 0) describe(thread, *communicator, handle);
    exchange.communicator = communicator->number;
    if (exchange.kind == CallKind::collective) exchange.sequence = ++communicator->collectives;
  }
  exchange.bytes = bytes_of(shape, payload, communicator != nullptr ? communicator->size : 0);
  return exchange;
}

void follow_communicators(const RcclShape& shape, const void* payload) {
  if (shape.role == RcclRole::create || shape.role == RcclRole::create_all) {
    const auto call = abi::argument<RcclCreation>(payload, 0);
    if (call.made == nullptr) return;
    if (shape.role == RcclRole::create)
      return renew(*call.made, hash_of({call.unique_id, sizeof call.unique_id}));
    const uint64_t unique[] = {static_cast<uint64_t>(getpid()), ticks(), wire::add(local_groups, 1)};
    for (const uint64_t handle : std::span(call.made, std::max(call.size, 0))) renew(handle, hash_of(unique));
  } else if (shape.role == RcclRole::split) {
    const auto call = abi::argument<RcclSplit>(payload, 0);
    Communicator* parent = communicator_of(call.parent);
    if (parent == nullptr) return;
    const uint64_t lineage[] = {parent->id, ++parent->splits, static_cast<uint64_t>(call.color)};
    if (call.made != nullptr) renew(*call.made, parent->id != 0 ? hash_of(lineage) : 0);
  }
}

void enter(Thread& thread, const RcclShape& shape, const void* payload) {
  if (shape.role == RcclRole::destroy) renew(abi::argument<uint64_t>(payload, shape.communicator), 0);
  wire::Exchange& exchange = underway.exchange = exchange_of(thread, shape, payload);
  underway.recorded = recording();
  if (!underway.recorded) return;
  exchange.head = wire::Head::of(wire::RecordType::exchange, intern_essential(thread, shape.name.data()));
  exchange.start = ticks();
  underway.outer = enter_call(thread, exchange.head.name(), exchange.start);
}

void leave(Thread& thread, const RcclShape& shape, const void* payload) {
  constexpr int kInProgress = 7;  // how a communicator that does not block succeeds
  int status = abi::result<int>(payload, abi::kRcclResultBytes);
  if (status == kInProgress) status = 0;
  if (underway.recorded) {
    wire::Exchange& exchange = underway.exchange;
    exchange.end = std::max(ticks(), exchange.start);
    exchange.head.value = status;
    leave_call(thread, underway.outer);
    write(thread, exchange);
  }
  if (status == 0) follow_communicators(shape, payload);
}

void on_call(const Event& event) {
  const RcclShape* shape =
      static_cast<uint32_t>(event.operation) < kMostOperations ? shapes[event.operation] : nullptr;
  if (shape == nullptr || session.inherited) return;
  const bool entering = event.phase == abi::kEnter;
  if (entering ? underway.depth++ > 0 : underway.depth == 0 || --underway.depth > 0) return;
  if (entering) underway.recorded = false;
  if (Thread* thread = thread_for(wire::kNccl)) (entering ? enter : leave)(*thread, *shape, event.payload);
}

bool prepare(int32_t operation, const char* name) {
  for (const RcclShape& shape : kRcclShapes) {
    if (shape.name == name) shapes[operation] = &shape;
  }
  return shapes[operation] != nullptr;
}

}  // namespace

bool trace_rccl() {
  const int32_t kind = callback_kind("RCCL_API");
  return kind != 0 && subscribe_by_name<on_call>(kind, prepare) == 0;
}

void take_over_rccl(const void* library_code) {
  query_size = reinterpret_cast<Query*>(find_next("ncclCommCount", library_code));
  query_rank = reinterpret_cast<Query*>(find_next("ncclCommUserRank", library_code));
  gpu::claim(gpu::kRcclCalls);
}

}  // namespace gpuwhy::agent::hip
