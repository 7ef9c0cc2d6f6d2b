#include "agent/nccl/operations.h"

#include "agent/core/notices.h"

namespace gpuwhy::agent::nccl {
namespace {

HandleMap<Communicator, 11> communicators;

}  // namespace

bool plugin_in_use = false;

Communicator* add_communicator(uint64_t handle, const Communicator& communicator) {
  communicators.erase(handle);
  Communicator* added = communicators.add(handle, communicator);
  static bool told = false;
  if (added == nullptr && wire::replace(told, false, true)) {
    notice(
        "some NCCL calls have no communicator, because the program holds too many at once; destroy those "
        "that it "
        "is done with");
  }
  return added;
}

Communicator* find_communicator(uint64_t handle) {
  return communicators.find(handle);
}

void forget_communicator(uint64_t handle) {
  communicators.erase(handle);
}

int element_bytes(int type) {
  // int8, uint8, int32, uint32, int64, uint64, float16, float32, float64, bfloat16, and two float8s.
  constexpr uint8_t kBytes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  return static_cast<size_t>(type) < std::size(kBytes) ? kBytes[type] : 0;
}

wire::Exchange exchange_for(Thread& thread, Communicator* communicator, const Enqueue& enqueue) {
  const Operation operation = enqueue.operation;
  wire::Exchange exchange{.sequence = enqueue.sequence, .kind = wire::CallKind::collective};
  if (!is_collective(operation))
    exchange.kind = operation == kSend ? wire::CallKind::send : wire::CallKind::receive;
  const bool has_root =
      operation == kBroadcast || operation == kReduce || operation == kGather || operation == kScatter;
  if ((has_root || !is_collective(operation)) && enqueue.peer >= 0) exchange.peer = enqueue.peer + 1U;

  const int blocks = operation != kAlltoAll ? 1 : communicator != nullptr ? communicator->size : 0;
  if (__builtin_mul_overflow(enqueue.count, int64_t{enqueue.element_bytes} * blocks, &exchange.bytes))
    exchange.bytes = 0;
  if (communicator == nullptr) return exchange;
  exchange.communicator = communicator->number;
  if (!wire::load(communicator->described)) {
    wire::store(communicator->described, true);
    describe_communicator(thread, communicator->number,
                          *communicator->name != '\0' ? communicator->name : nullptr, communicator->id,
                          communicator->size, communicator->rank);
  }
  return exchange;
}

}  // namespace gpuwhy::agent::nccl
