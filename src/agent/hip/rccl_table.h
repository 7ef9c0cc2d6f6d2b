// The RCCL calls that are traced, and where their arguments are.
#pragma once

#include <cstdint>
#include <string_view>

namespace gpuwhy::agent::hip {

enum class RcclRole : uint8_t {
  other,
  collective,
  uneven_collective,
  send,
  receive,
  create,
  create_all,
  split,
  destroy
};

// Offsets are in bytes, within the call's arguments as the SDK stores them; -1 if there is no such argument.
struct RcclShape {
  std::string_view name;
  RcclRole role = RcclRole::other;
  int8_t communicator = -1;
  int8_t count = -1;
  int8_t type = -1;
  int8_t peer = -1;  // or root
};

constexpr RcclShape kRcclShapes[] = {
    {"ncclAllReduce", RcclRole::collective, 32, 16, 24},
    {"ncclReduceScatter", RcclRole::collective, 32, 16, 24},
    {"ncclAllGather", RcclRole::collective, 32, 16, 24},
    {"ncclAllToAll", RcclRole::collective, 32, 16, 24},
    {"ncclAllToAllv", RcclRole::uneven_collective, 56, 8, 48},
    {"ncclBroadcast", RcclRole::collective, 32, 16, 24, 28},
    {"ncclGather", RcclRole::collective, 32, 16, 24, 28},
    {"ncclScatter", RcclRole::collective, 32, 16, 24, 28},
    {"ncclReduce", RcclRole::collective, 40, 16, 24, 32},
    {"ncclSend", RcclRole::send, 24, 8, 16, 20},
    {"ncclRecv", RcclRole::receive, 24, 8, 16, 20},
    {"ncclGroupEnd"},
    {"ncclCommInitRank", RcclRole::create},
    {"ncclCommInitRankConfig", RcclRole::create},
    {"ncclCommInitAll", RcclRole::create_all},
    {"ncclCommSplit", RcclRole::split, 0},
    {"ncclCommDestroy", RcclRole::destroy, 0},
    {"ncclCommAbort", RcclRole::destroy, 0},
};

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

// By ncclDataType_t.
constexpr uint8_t kRcclTypeBytes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};

}  // namespace gpuwhy::agent::hip
