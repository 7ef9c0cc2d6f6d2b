#include "agent/hip/rccl.h"

#include "agent/core/libraries.h"
#include "agent/core/notices.h"
#include "agent/gpu/runtime.h"
#include "agent/hip/rccl_table.h"
#include "agent/hip/sdk.h"

namespace gpuwhy::agent::hip {
namespace {

using nccl::Communicator;
using Query = int(uint64_t communicator, int* answer);

// The outermost call of a thread: some collectives are made of sends and receives.
struct Underway {
  uint32_t depth;
  bool recorded;
  OuterCall outer;
  wire::Exchange exchange;
};

const RcclShape* shapes[kMostOperations];
Query* query_size = nullptr;
Query* query_rank = nullptr;
__thread Underway underway;

// RCCL is asked only now, since a communicator that does not block may be busy when it is handed out.
Communicator* communicator_in_use(uint64_t handle) {
  Communicator* communicator = nccl::find_communicator(handle);
  if (communicator == nullptr && handle != 0)
    communicator = nccl::add_communicator(handle, {.number = new_communicator_number()});
  if (communicator != nullptr && communicator->size == 0 && query_size != nullptr && query_rank != nullptr) {
    query_size(handle, &communicator->size);
    query_rank(handle, &communicator->rank);
  }
  return communicator;
}

// Collectives are numbered also while recording is off, so that the ranks agree.
wire::Exchange exchange_of(Thread& thread, const RcclShape& shape, const void* payload, bool recorded) {
  if (shape.count < 0) return {.kind = wire::CallKind::communicate};
  Communicator* communicator = communicator_in_use(abi::argument<uint64_t>(payload, shape.communicator));
  const bool uneven = shape.role == RcclRole::enqueue_uneven;
  nccl::Enqueue enqueue{shape.operation, uneven ? 0 : abi::argument<size_t>(payload, shape.count),
                        nccl::element_bytes(abi::argument<int>(payload, shape.type)),
                        shape.peer >= 0 ? abi::argument<int>(payload, shape.peer) : -1};
  if (communicator != nullptr && (uneven || enqueue.count != 0))
    enqueue.sequence = nccl::next_sequence(*communicator, shape.operation);
  if (!recorded) return {};
  wire::Exchange exchange = nccl::exchange_for(thread, communicator, enqueue);
  const auto* counts =
      uneven && communicator != nullptr ? abi::argument<const size_t*>(payload, shape.count) : nullptr;
  for (int rank = 0; counts != nullptr && rank < communicator->size; ++rank)
    exchange.bytes += static_cast<int64_t>(counts[rank] * enqueue.element_bytes);
  return exchange;
}

void add_made(const uint64_t* made, uint64_t id, int size, int rank) {
  // The handle may come only later, from one of RCCL's threads.
  const uint64_t handle = made != nullptr ? wire::load(*made) : 0;
  if (handle != 0)
    nccl::add_communicator(handle,
                           {.id = id, .number = new_communicator_number(), .size = size, .rank = rank});
}

// The ids are those that the hooks in nccl/ would give.
void follow_communicators(RcclRole role, const void* payload) {
  if (role == RcclRole::create) {
    const auto call = abi::argument<RcclCreation>(payload, 0);
    uint64_t id = 0;
    for (size_t at = 0; at < sizeof call.unique_id; at += sizeof id)
      id = mix(id, abi::read_at<uint64_t>(call.unique_id, at));
    add_made(call.made, id, call.size, call.rank);
  } else if (role == RcclRole::create_all) {
    const auto call = abi::argument<RcclCreation>(payload, 0);
    const uint64_t id = mix(thread_id(), wire::clock_ns(CLOCK_BOOTTIME));
    for (int rank = 0; rank < call.size; ++rank) add_made(call.made + rank, id, call.size, rank);
  } else if (role == RcclRole::split) {
    const auto call = abi::argument<RcclSplit>(payload, 0);
    Communicator* parent = nccl::find_communicator(call.parent);
    const bool has_id = parent != nullptr && parent->id != 0;
    add_made(call.made, has_id ? mix(mix(parent->id, wire::add(parent->children, 1)), call.color) : 0, 0, 0);
  }
}

void enter(Thread& thread, const RcclShape& shape, const void* payload) {
  if (shape.role == RcclRole::destroy)
    nccl::forget_communicator(abi::argument<uint64_t>(payload, shape.communicator));
  const wire::NameId name = intern_essential(thread, shape.name.data());
  // RCCL comes to the SDK within its first call, which a hook in nccl/ may be recording already.
  underway.recorded = recording() && thread.slot->call != name;
  wire::Exchange& exchange = underway.exchange = exchange_of(thread, shape, payload, underway.recorded);
  if (!underway.recorded) return;
  exchange.head = wire::Head::of(wire::RecordType::exchange, name);
  exchange.start = ticks();
  underway.outer = enter_call(thread, name, exchange.start);
}

void leave(Thread& thread, const RcclShape& shape, const void* payload) {
  constexpr int kInProgress = 7;  // how a communicator that does not block succeeds
  int status = abi::result<int>(payload, abi::kRcclResultBytes);
  if (status == kInProgress) status = 0;
  if (underway.recorded) {
    wire::Exchange& exchange = underway.exchange;
    exchange.end = std::max(ticks(), exchange.start);
    exchange.head.value = status;
    if (status != 0) exchange.bytes = 0;
    leave_call(thread, underway.outer);
    write(thread, exchange);
  }
  if (status == 0) follow_communicators(shape.role, payload);
}

void on_call(const Event& event) {
  const RcclShape* shape =
      static_cast<uint32_t>(event.operation) < kMostOperations ? shapes[event.operation] : nullptr;
  if (shape == nullptr || session.inherited) return;
  if (event.phase == abi::kEnter) {
    if (underway.depth++ > 0) return;
    underway.recorded = false;
    if (Thread* thread = thread_for(wire::kNccl)) enter(*thread, *shape, event.payload);
  } else if (underway.depth > 0 && --underway.depth == 0) {
    if (Thread* thread = thread_for(wire::kNccl)) leave(*thread, *shape, event.payload);
  }
}

bool prepare(int32_t operation, const char* name) {
  shapes[operation] = rccl_shape_of(name);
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
