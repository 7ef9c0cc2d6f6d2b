// NCCL's profiler plugin, which also sees a NCCL that is linked statically or called through dlsym. An event
// says that an operation was enqueued; the time that it takes is its kernel's. We ask for no proxy or kernel
// events, which would change what NCCL runs, and no function here ever fails: NCCL 2.23 crashes after a
// failed init.
#include "agent/core/libraries.h"
#include "agent/core/names.h"
#include "agent/core/notices.h"
#include "agent/core/settings.h"
#include "agent/gpu/runtime.h"
#include "agent/nccl/abi.h"
#include "agent/nccl/operations.h"

namespace gpuwhy::agent::nccl {
namespace {

Operation operation_of(uint8_t function) {
  return function <= kRecv ? static_cast<Operation>(function) : kOtherOperation;
}

Operation operation_of(const char* function) {
  for (uint8_t operation = 0; function != nullptr && operation < kOtherOperation; ++operation) {
    if (strcmp(function, kOperationNames[operation] + strlen("nccl")) == 0)
      return static_cast<Operation>(operation);
  }
  return kOtherOperation;
}

int bytes_of(uint8_t datatype) {
  return element_bytes(datatype);
}

// The first number in a name such as "ncclFloat8e4m3" is its bits. NCCL has no name for ncclUint8 alone.
int bytes_of(const char* datatype) {
  if (datatype == nullptr) return 0;
  if (strcmp(datatype, "Unknown") == 0) return 1;
  return static_cast<int>(parse_number(datatype + strcspn(datatype, "0123456789")) / 8);
}

Communicator* communicator_of(void* context) {
  return find_communicator(reinterpret_cast<uintptr_t>(context));
}

int begin(void** context, int* mask, int events, const char* name, uint64_t hash, int size, int rank) {
  // RCCL is left to rocprofiler-sdk or to the hooks: some of its operations bypass the plugin, and that of
  // ROCm 7.1.0 crashes in an all-to-all with one.
  const bool wanted = (settings().sources & wire::kNccl) != 0 && loaded_library("librccl.so").view().empty();
  Communicator communicator{.id = hash, .number = new_communicator_number(), .size = size, .rank = rank};
  copy_text(communicator.name, name != nullptr ? name : "");
  *context = reinterpret_cast<void*>(uintptr_t{communicator.number});
  wire::store(*mask, wanted ? events : 0);
  if (!wanted) return 0;
  add_communicator(communicator.number, communicator);
  wire::store(plugin_in_use, true);
  return 0;
}

int init_v1(void** context, int* mask) {
  return begin(context, mask, kColl | kP2p, nullptr, 0, 0, 0);
}

int init_v4(void** context, int* mask, const char* name, uint64_t hash, int /*nodes*/, int size, int rank,
            void* /*log*/) {
  return begin(context, mask, kColl | kP2p, name, hash, size, rank);
}

// From here on, only the API's events cover all collectives: symmetric kernels, copy engines and merged
// broadcasts make no other.
int init_v5(void** context, uint64_t hash, int* mask, const char* name, int /*nodes*/, int size, int rank,
            void* /*log*/) {
  return begin(context, mask, kCollApi | kP2p, name, hash, size, rank);
}

void record(Communicator* communicator, const Enqueue& enqueue) {
  Thread* thread = gpu::is_claimed(gpu::kRcclCalls) ? nullptr : thread_for(wire::kNccl);
  if (thread == nullptr || !recording()) return;
  wire::Exchange exchange = exchange_for(*thread, communicator, enqueue);
  exchange.head = wire::Head::of(wire::RecordType::exchange,
                                 intern_essential(*thread, kOperationNames[enqueue.operation]));
  exchange.start = exchange.end = ticks();
  write(*thread, exchange);
}

template <class Part>
void learn_from(const Part& part, int rank, Communicator* communicator) {
  if constexpr (requires { part.communicator_hash; }) {
    if (communicator == nullptr || communicator->id == part.communicator_hash) return;
    communicator->id = part.communicator_hash;
    communicator->rank = rank;
    copy_text(communicator->name, part.communicator_name != nullptr ? part.communicator_name : "");
  }
}

template <class Event>
int start_event(void* context, void** handle, const Event* event) {
  // Older releases report operations only in a group that has a handle.
  *handle = event->type == kGroup ? context : nullptr;
  constexpr bool kHasSequence = requires {
    event->coll.sequence;
  };
  Communicator* communicator = communicator_of(context);
  if (event->type == kP2p) {
    const auto& p2p = event->p2p;
    learn_from(p2p, event->rank, communicator);
    record(communicator, {operation_of(p2p.function), p2p.count, bytes_of(p2p.datatype), p2p.peer});
  } else if (event->type == (kHasSequence ? kColl : kCollApi)) {
    const auto& coll = event->coll;
    Enqueue enqueue{operation_of(coll.function), coll.count, bytes_of(coll.datatype), coll.root};
    if constexpr (kHasSequence) {
      enqueue.sequence = coll.sequence + 1;
    } else if (communicator != nullptr && !coll.graph_captured) {  // NCCL does not number those either
      enqueue.sequence = next_sequence(*communicator, enqueue.operation);
    }
    learn_from(coll, event->rank, communicator);
    record(communicator, enqueue);
  }
  return 0;
}

int stop_event(void* /*handle*/) {
  return 0;
}

int record_event_state(void* /*handle*/, int /*state*/, void* /*arguments*/) {
  return 0;
}

int finalize(void* context) {
  forget_communicator(reinterpret_cast<uintptr_t>(context));
  return 0;
}

template <class Event, class Init>
constexpr Profiler<Init, Event> profiler(Init* init) {
  return {"gpuwhy", init, start_event<Event>, stop_event, record_event_state, finalize};
}

}  // namespace

// NCCL takes the newest that it knows, and later releases keep taking these.
GPUWHY_EXPORT constexpr auto ncclProfiler_v1 = profiler<EventV1>(init_v1);
GPUWHY_EXPORT constexpr auto ncclProfiler_v2 = profiler<EventV2>(init_v1);
GPUWHY_EXPORT constexpr auto ncclProfiler_v3 = profiler<EventV2>(init_v1);
GPUWHY_EXPORT constexpr auto ncclProfiler_v4 = profiler<EventV4>(init_v4);
GPUWHY_EXPORT constexpr auto ncclProfiler_v5 = profiler<EventV5>(init_v5);
GPUWHY_EXPORT constexpr auto ncclProfiler_v6 = profiler<EventV5>(init_v5);

}  // namespace gpuwhy::agent::nccl
