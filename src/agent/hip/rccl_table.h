// The RCCL calls that are traced, and where their arguments are.
#pragma once

#include <string_view>

#include "agent/nccl/operations.h"

namespace gpuwhy::agent::hip {

enum class RcclRole : uint8_t { other, enqueue, enqueue_uneven, create, create_all, split, destroy };

// Offsets are in bytes, within the call's arguments as the SDK stores them; -1 if there is no such argument.
struct RcclShape {
  std::string_view name;
  RcclRole role = RcclRole::other;
  nccl::Operation operation = nccl::kOtherOperation;
  int8_t communicator = -1;
  int8_t count = -1;  // an array with one for each rank, if uneven
  int8_t type = -1;
  int8_t peer = -1;  // or root
};

constexpr RcclShape kRcclShapes[] = {
    {"ncclAllReduce", RcclRole::enqueue, nccl::kAllReduce, 32, 16, 24},
    {"ncclAllReduceWithBias", RcclRole::enqueue, nccl::kAllReduce, 32, 16, 24},
    {"ncclReduceScatter", RcclRole::enqueue, nccl::kReduceScatter, 32, 16, 24},
    {"ncclAllGather", RcclRole::enqueue, nccl::kAllGather, 32, 16, 24},
    {"ncclAllToAll", RcclRole::enqueue, nccl::kAlltoAll, 32, 16, 24},
    {"ncclAlltoAll", RcclRole::enqueue, nccl::kAlltoAll, 32, 16, 24},
    {"ncclAllToAllv", RcclRole::enqueue_uneven, nccl::kAlltoAll, 56, 8, 48},
    {"ncclAlltoAllv", RcclRole::enqueue_uneven, nccl::kAlltoAll, 56, 8, 48},
    {"ncclBroadcast", RcclRole::enqueue, nccl::kBroadcast, 32, 16, 24, 28},
    {"ncclGather", RcclRole::enqueue, nccl::kGather, 32, 16, 24, 28},
    {"ncclScatter", RcclRole::enqueue, nccl::kScatter, 32, 16, 24, 28},
    {"ncclReduce", RcclRole::enqueue, nccl::kReduce, 40, 16, 24, 32},
    {"ncclSend", RcclRole::enqueue, nccl::kSend, 24, 8, 16, 20},
    {"ncclRecv", RcclRole::enqueue, nccl::kRecv, 24, 8, 16, 20},
    {"ncclGroupEnd"},
    {"ncclCommInitRank", RcclRole::create},
    {"ncclCommInitRankConfig", RcclRole::create},
    {"ncclCommInitAll", RcclRole::create_all},
    {"ncclCommSplit", RcclRole::split},
    {.name = "ncclCommDestroy", .role = RcclRole::destroy, .communicator = 0},
    {.name = "ncclCommAbort", .role = RcclRole::destroy, .communicator = 0},
};

// Null if the call is not in the table.
constexpr const RcclShape* rccl_shape_of(std::string_view name) {
  for (const RcclShape& shape : kRcclShapes) {
    if (shape.name == name) return &shape;
  }
  return nullptr;
}

// ncclCommInitAll has the first two as well.
struct RcclCreation {
  const uint64_t* made;
  int32_t size;
  char unique_id[128];
  int32_t rank;
};

struct RcclSplit {
  uint64_t parent;
  int32_t color;
  int32_t key;
  const uint64_t* made;
};

}  // namespace gpuwhy::agent::hip
