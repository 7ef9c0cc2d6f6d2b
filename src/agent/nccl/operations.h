// What the plugin and the hooks share: NCCL's operations and communicators, and how they become records.
#pragma once

#include "agent/core/thread.h"
#include "agent/interpose/handle_map.h"

namespace gpuwhy::agent::nccl {

// The first eight have the values of ncclFunc_t.
enum Operation : uint8_t {
  kBroadcast,
  kReduce,
  kAllGather,
  kReduceScatter,
  kAllReduce,
  kSendRecv,
  kSend,
  kRecv,
  kAlltoAll,
  kGather,
  kScatter,
  kOtherOperation
};

constexpr char kOperationNames[][20] = {"ncclBroadcast", "ncclReduce",   "ncclAllGather", "ncclReduceScatter",
                                        "ncclAllReduce", "ncclSendRecv", "ncclSend",      "ncclRecv",
                                        "ncclAlltoAll",  "ncclGather",   "ncclScatter",   "nccl (other)"};

struct Communicator {
  uint64_t id;  // 0 if unknown, as is the size
  uint32_t number;
  int size;
  int rank;
  uint32_t children;
  uint32_t enqueued[kOtherOperation + 1];  // NCCL numbers each kind of collective by itself
  bool described;
  char name[47];
};

// By NCCL's handle for the hooks, and by number for the plugin. Null if there is no room.
Communicator* add_communicator(uint64_t handle, const Communicator& communicator);
Communicator* find_communicator(uint64_t handle);
void forget_communicator(uint64_t handle);

// Of a ncclDataType_t. 0 if it is unknown.
int element_bytes(int type);

struct Enqueue {
  Operation operation;
  uint64_t count;
  int element_bytes;
  int peer;           // or the root
  uint32_t sequence;  // as in wire::Exchange
};

inline bool is_collective(Operation operation) {
  return operation != kSend && operation != kRecv;
}

inline uint32_t next_sequence(Communicator& communicator, Operation operation) {
  return is_collective(operation) ? wire::add(communicator.enqueued[operation], 1) + 1 : 0;
}

// Without head and times. Describes the communicator, which may be null, if that is not yet done.
wire::Exchange exchange_for(Thread& thread, Communicator* communicator, const Enqueue& enqueue);

// Once NCCL has taken our plugin, the hooks leave operations to it.
extern bool plugin_in_use;

}  // namespace gpuwhy::agent::nccl
