// For a NCCL that does not use our plugin: it is older than 2.23, or has the user's plugin, or is RCCL. With
// any NCCL, these also show the calls that can block, which the plugin does not hear of.
#include "agent/core/libraries.h"
#include "agent/core/notices.h"
#include "agent/core/settings.h"
#include "agent/core/traced_call.h"
#include "agent/gpu/runtime.h"
#include "agent/interpose/hook.h"
#include "agent/interpose/objects.h"
#include "agent/interpose/route.h"
#include "agent/nccl/operations.h"

namespace gpuwhy::agent::nccl {
namespace {

constexpr int kSuccess = 0;
constexpr int kInvalidUsage = 5;
constexpr int kInProgress = 7;  // on a communicator that does not block

// It is passed by value.
struct UniqueId {
  uint64_t words[16];
};

__thread uintptr_t outermost_call = 0;

// NCCL may make one operation out of others.
bool is_traced(const char* /*name*/, const void* caller, const void* next) {
  return (settings().sources & wire::kNccl) != 0 && object_at(caller).index != object_at(next).index;
}

bool accepted(int status) {
  return status == kSuccess || status == kInProgress;
}

// `call(next)` passes the call on. If it was the program's own, `finish(thread, status, next)` gives its
// record.
template <class Call, class Finish>
int pass_on(const char* name, const void* caller, bool wanted, Call call, Finish finish) {
  const Route route = route_for(name, caller, is_traced);
  if (route.next == nullptr) return kInvalidUsage;
  const Nesting nesting(outermost_call);
  if (!wanted || !route.traced || nesting.inner() || gpu::is_claimed(gpu::kRcclCalls))
    return call(route.next);
  TracedCall traced(wire::kNccl, name);
  const int status = traced.run([&] { return call(route.next); });
  traced.record(accepted(status) ? kSuccess : status, finish(traced.thread(), status, route.next));
  return status;
}

// Asking a communicator that is still busy would be an error.
Communicator* communicator_for(Word handle, int status, const void* next) {
  Communicator* communicator = find_communicator(handle);
  if (communicator == nullptr) communicator = add_communicator(handle, {.number = new_communicator_number()});
  if (communicator == nullptr || communicator->size != 0 || status != kSuccess) return communicator;
  const KeepErrno keep;
  const Object library = object_at(next);
  const auto ask = [&](const char* name, int& answer) {
    if (void* query = library.find(name)) reinterpret_cast<int (*)(Word, int*)>(query)(handle, &answer);
  };
  ask("ncclCommCount", communicator->size);
  ask("ncclCommUserRank", communicator->rank);
  if (communicator->size != 0) wire::store(communicator->described, false);
  return communicator;
}

struct Signature {
  uint8_t length, count, type, peer, comm;

  explicit consteval Signature(std::string_view names)
      : length(std::ranges::count(names, ',') + 1),
        count(place_of("count", names)),
        type(place_of("type", names)),
        peer(place_of("peer", names)),
        comm(place_of("comm", names)) {}
};

int enqueue(const char* name, const void* caller, Operation operation, Signature at, const Word* arguments) {
  const auto call = [&](void* next) { return call_with(next, arguments, at.length); };
  return pass_on(name, caller, !wire::load(plugin_in_use), call, [&](Thread* thread, int status, void* next) {
    if (!accepted(status)) return wire::Exchange{.kind = wire::CallKind::communicate};
    Communicator* communicator = communicator_for(arguments[at.comm], status, next);
    Enqueue enqueued{operation, arguments[at.count], element_bytes(static_cast<int>(arguments[at.type])),
                     at.peer != kAbsent ? static_cast<int>(arguments[at.peer]) : -1};
    // NCCL discards an empty collective, and so does not number it.
    if (communicator != nullptr && enqueued.count != 0)
      enqueued.sequence = next_sequence(*communicator, operation);
    return thread != nullptr ? exchange_for(*thread, communicator, enqueued) : wire::Exchange{};
  });
}

// `learn()` follows if the call was accepted.
template <class Call, class Learn>
int manage(const char* name, const void* caller, Call call, Learn learn) {
  return pass_on(name, caller, true, call, [&](Thread*, int status, void*) {
    if (accepted(status)) learn();
    return wire::Exchange{.kind = wire::CallKind::communicate};
  });
}

template <class... Arguments>
auto calling(Arguments... arguments) {
  return [=](void* next) { return reinterpret_cast<int (*)(Arguments...)>(next)(arguments...); };
}

void add_made(const Word* made, uint64_t id, int size, int rank) {
  // The handle may come only later, from one of NCCL's threads.
  const Word handle = made != nullptr && !wire::load(plugin_in_use) ? wire::load(*made) : 0;
  if (handle != 0)
    add_communicator(handle, {.id = id, .number = new_communicator_number(), .size = size, .rank = rank});
}

uint64_t id_of(const UniqueId& unique) {
  uint64_t id = 0;
  for (const uint64_t word : unique.words) id = mix(id, word);
  return id;
}

int destroy(const char* name, const void* caller, Word comm) {
  forget_communicator(comm);
  return manage(name, caller, calling(comm), [] {});
}

}  // namespace

#define OPERATION(name, operation, ...)                                                                \
  GPUWHY_HOOK(name)(GPUWHY_WORDS(__VA_ARGS__)) {                                                       \
    const Word arguments[kMostArguments] = {__VA_ARGS__};                                              \
    return enqueue(#name, __builtin_return_address(0), operation, Signature(#__VA_ARGS__), arguments); \
  }

// clang-format off
OPERATION(ncclAllReduce, kAllReduce, from, into, count, type, op, comm, stream)
OPERATION(ncclReduce, kReduce, from, into, count, type, op, peer, comm, stream)
OPERATION(ncclReduceScatter, kReduceScatter, from, into, count, type, op, comm, stream)
OPERATION(ncclAllGather, kAllGather, from, into, count, type, comm, stream)
OPERATION(ncclBroadcast, kBroadcast, from, into, count, type, peer, comm, stream)
OPERATION(ncclBcast, kBroadcast, buffer, count, type, peer, comm, stream)
OPERATION(ncclSend, kSend, from, count, type, peer, comm, stream)
OPERATION(ncclRecv, kRecv, into, count, type, peer, comm, stream)
OPERATION(ncclGather, kGather, from, into, count, type, peer, comm, stream)
OPERATION(ncclScatter, kScatter, from, into, count, type, peer, comm, stream)
OPERATION(ncclAlltoAll, kAlltoAll, from, into, count, type, comm, stream)
OPERATION(ncclAllToAll, kAlltoAll, from, into, count, type, comm, stream)  // RCCL's spelling
// clang-format on

GPUWHY_HOOK(ncclGroupEnd)() {
  return manage("ncclGroupEnd", __builtin_return_address(0), calling(), [] {});
}

GPUWHY_HOOK(ncclCommInitRank)(Word* made, int size, UniqueId id, int rank) {
  return manage("ncclCommInitRank", __builtin_return_address(0), calling(made, size, id, rank),
                [&] { add_made(made, id_of(id), size, rank); });
}

GPUWHY_HOOK(ncclCommInitRankConfig)(Word* made, int size, UniqueId id, int rank, void* config) {
  return manage("ncclCommInitRankConfig", __builtin_return_address(0), calling(made, size, id, rank, config),
                [&] { add_made(made, id_of(id), size, rank); });
}

GPUWHY_HOOK(ncclCommInitAll)(Word* made, int size, const int* devices) {
  return manage("ncclCommInitAll", __builtin_return_address(0), calling(made, size, devices), [&] {
    const uint64_t id = mix(thread_id(), wire::clock_ns(CLOCK_BOOTTIME));  // all its members are here
    for (int rank = 0; rank < size; ++rank) add_made(made + rank, id, size, rank);
  });
}

GPUWHY_HOOK(ncclCommSplit)(Word comm, int color, int key, Word* made, void* config) {
  return manage("ncclCommSplit", __builtin_return_address(0), calling(comm, color, key, made, config), [&] {
    Communicator* parent = find_communicator(comm);
    const bool has_id = parent != nullptr && parent->id != 0;
    add_made(made, has_id ? mix(mix(parent->id, wire::add(parent->children, 1)), color) : 0, 0, 0);
  });
}

GPUWHY_HOOK(ncclCommDestroy)(Word comm) {
  return destroy("ncclCommDestroy", __builtin_return_address(0), comm);
}

GPUWHY_HOOK(ncclCommAbort)(Word comm) {
  return destroy("ncclCommAbort", __builtin_return_address(0), comm);
}

}  // namespace gpuwhy::agent::nccl
