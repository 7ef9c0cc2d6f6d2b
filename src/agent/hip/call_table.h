// The HIP calls that are traced by default, and where their arguments are. A name with "_spt" after it is the
// same call with a default stream for each thread.
#pragma once

#include <string_view>

#include "wire/records.h"

namespace gpuwhy::agent::hip {

enum class Role : uint8_t {
  other,
  launch,
  graph_launch,
  copy,
  blocking_copy,
  fill,
  allocate,
  free,
  load,
  wait_for_device,
  wait_for_stream,
  wait_for_event,
  // These two are followed for the sake of the waits, and not recorded by default.
  set_device,
  record_event,
};

constexpr int8_t kAbsent = -1;
constexpr int8_t kInConfiguration = -2;  // the first argument points to a structure that holds the stream

// Offsets are in bytes, within the call's arguments as the SDK stores them.
struct CallShape {
  std::string_view name;
  Role role = Role::other;
  int8_t stream = kAbsent;
  int8_t size = kAbsent;
  int8_t dimensions = 1;  // the bytes are the product of this many sizes in a row, and of `unit`
  int8_t unit = 1;
  int8_t kind = kAbsent;  // a hipMemcpyKind
  wire::Direction direction = wire::Direction::unknown;
};

namespace shapes {

using enum Role;
using enum wire::Direction;

constexpr CallShape kAll[] = {
    {"hipLaunchKernel", launch, 48},
    {"hipExtLaunchKernel", launch, 48},
    {"hipLaunchCooperativeKernel", launch, 48},
    {"hipModuleLaunchKernel", launch, 40},
    {"hipModuleLaunchCooperativeKernel", launch, 40},
    {"hipExtModuleLaunchKernel", launch, 40},
    {"hipHccModuleLaunchKernel", launch, 40},
    {"hipLaunchKernelExC", launch, kInConfiguration},
    {"hipDrvLaunchKernelEx", launch, kInConfiguration},
    {"hipLaunchByPtr", launch},
    {"hipExtLaunchMultiKernelMultiDevice", launch},
    {"hipLaunchCooperativeKernelMultiDevice", launch},
    {"hipModuleLaunchCooperativeKernelMultiDevice", launch},
    {"hipLaunchHostFunc", launch, 0},
    {"hipGraphLaunch", graph_launch, 8},

    {.name = "hipMemcpy", .role = blocking_copy, .size = 16, .kind = 24},
    {.name = "hipMemcpyWithStream", .role = blocking_copy, .stream = 32, .size = 16, .kind = 24},
    {.name = "hipMemcpyAsync", .role = copy, .stream = 32, .size = 16, .kind = 24},
    {.name = "hipMemcpyHtoD", .role = blocking_copy, .size = 16, .direction = h2d},
    {.name = "hipMemcpyDtoH", .role = blocking_copy, .size = 16, .direction = d2h},
    {.name = "hipMemcpyDtoD", .role = blocking_copy, .size = 16, .direction = d2d},
    {.name = "hipMemcpyHtoDAsync", .role = copy, .stream = 24, .size = 16, .direction = h2d},
    {.name = "hipMemcpyDtoHAsync", .role = copy, .stream = 24, .size = 16, .direction = d2h},
    {.name = "hipMemcpyDtoDAsync", .role = copy, .stream = 24, .size = 16, .direction = d2d},
    {.name = "hipMemcpyPeer", .role = blocking_copy, .size = 32, .direction = p2p},
    {.name = "hipMemcpyPeerAsync", .role = copy, .stream = 40, .size = 32, .direction = p2p},
    {.name = "hipMemcpyToSymbol", .role = blocking_copy, .size = 16, .kind = 32},
    {.name = "hipMemcpyFromSymbol", .role = blocking_copy, .size = 16, .kind = 32},
    {.name = "hipMemcpyToSymbolAsync", .role = copy, .stream = 40, .size = 16, .kind = 32},
    {.name = "hipMemcpyFromSymbolAsync", .role = copy, .stream = 40, .size = 16, .kind = 32},
    {.name = "hipMemcpy2D", .role = blocking_copy, .size = 32, .dimensions = 2, .kind = 48},
    {.name = "hipMemcpy2DAsync", .role = copy, .stream = 56, .size = 32, .dimensions = 2, .kind = 48},
    {.name = "hipMemcpy2DToArray", .role = blocking_copy, .size = 40, .dimensions = 2, .kind = 56},
    {.name = "hipMemcpy2DFromArray", .role = blocking_copy, .size = 40, .dimensions = 2, .kind = 56},
    {.name = "hipMemcpy2DArrayToArray", .role = blocking_copy, .size = 48, .dimensions = 2, .kind = 64},
    {.name = "hipMemcpy2DToArrayAsync", .role = copy, .stream = 64, .size = 40, .dimensions = 2, .kind = 56},
    {.name = "hipMemcpy2DFromArrayAsync",
     .role = copy,
     .stream = 64,
     .size = 40,
     .dimensions = 2,
     .kind = 56},
    {.name = "hipMemcpyToArray", .role = blocking_copy, .size = 32, .kind = 40},
    {.name = "hipMemcpyFromArray", .role = blocking_copy, .size = 32, .kind = 40},
    {.name = "hipMemcpyHtoA", .role = blocking_copy, .size = 24, .direction = h2d},
    {.name = "hipMemcpyAtoH", .role = blocking_copy, .size = 24, .direction = d2h},
    {.name = "hipMemcpyDtoA", .role = blocking_copy, .size = 24, .direction = d2d},
    {.name = "hipMemcpyAtoD", .role = blocking_copy, .size = 24, .direction = d2d},
    {.name = "hipMemcpyAtoA", .role = blocking_copy, .size = 32, .direction = d2d},
    {.name = "hipMemcpyHtoAAsync", .role = copy, .stream = 32, .size = 24, .direction = h2d},
    {.name = "hipMemcpyAtoHAsync", .role = copy, .stream = 32, .size = 24, .direction = d2h},
    {"hipMemcpy3D", blocking_copy},
    {"hipMemcpyParam2D", blocking_copy},
    {"hipDrvMemcpy3D", blocking_copy},
    {"hipDrvMemcpy2DUnaligned", blocking_copy},
    {"hipMemcpy3DAsync", copy, 8},
    {"hipMemcpyParam2DAsync", copy, 8},
    {"hipDrvMemcpy3DAsync", copy, 8},
    {"hipMemPrefetchAsync", other, 24},

    {.name = "hipMemset", .role = fill, .size = 16},
    {.name = "hipMemsetD8", .role = fill, .size = 16},
    {.name = "hipMemsetD16", .role = fill, .size = 16, .unit = 2},
    {.name = "hipMemsetD32", .role = fill, .size = 16, .unit = 4},
    {.name = "hipMemset2D", .role = fill, .size = 24, .dimensions = 2},
    {.name = "hipMemset3D", .role = fill, .size = 40, .dimensions = 3},
    {.name = "hipMemsetAsync", .role = fill, .stream = 24, .size = 16},
    {.name = "hipMemsetD8Async", .role = fill, .stream = 24, .size = 16},
    {.name = "hipMemsetD16Async", .role = fill, .stream = 24, .size = 16, .unit = 2},
    {.name = "hipMemsetD32Async", .role = fill, .stream = 24, .size = 16, .unit = 4},
    {.name = "hipMemset2DAsync", .role = fill, .stream = 40, .size = 24, .dimensions = 2},
    {.name = "hipMemset3DAsync", .role = fill, .stream = 64, .size = 40, .dimensions = 3},

    {.name = "hipMalloc", .role = allocate, .size = 8},
    {.name = "hipExtMallocWithFlags", .role = allocate, .size = 8},
    {.name = "hipMallocManaged", .role = allocate, .size = 8},
    {.name = "hipMallocAsync", .role = allocate, .stream = 16, .size = 8},
    {.name = "hipMallocFromPoolAsync", .role = allocate, .stream = 24, .size = 8},
    {.name = "hipMallocPitch", .role = allocate, .size = 16, .dimensions = 2},
    {.name = "hipMemAllocPitch", .role = allocate, .size = 16, .dimensions = 2},
    {.name = "hipMalloc3D", .role = allocate, .size = 8, .dimensions = 3},
    {.name = "hipMemCreate", .role = allocate, .size = 8},
    {.name = "hipHostMalloc", .role = allocate, .size = 8},
    {.name = "hipHostAlloc", .role = allocate, .size = 8},
    {.name = "hipExtHostAlloc", .role = allocate, .size = 8},
    {.name = "hipMallocHost", .role = allocate, .size = 8},
    {.name = "hipMemAllocHost", .role = allocate, .size = 8},
    {"hipMallocArray", allocate},
    {"hipMalloc3DArray", allocate},
    {"hipFree", free},
    {"hipFreeAsync", other, 8},
    {"hipHostFree"},
    {"hipFreeHost"},
    {"hipHostRegister"},
    {"hipHostUnregister"},

    {"hipModuleLoad", load},
    {"hipModuleLoadData", load},
    {"hipModuleLoadDataEx", load},
    {"hipLibraryLoadData", load},
    {"hipLibraryLoadFromFile", load},
    {"hipStreamBeginCapture", other, 0},
    {"hipStreamBeginCaptureToGraph", other, 0},
    {"hipStreamEndCapture", other, 0},
    {"hipGraphInstantiate"},
    {"hipGraphInstantiateWithFlags"},
    {"hipGraphInstantiateWithParams"},

    {"hipDeviceSynchronize", wait_for_device},
    {"hipCtxSynchronize", wait_for_device},
    {"hipStreamSynchronize", wait_for_stream, 0},
    {"hipEventSynchronize", wait_for_event},
    {"hipEventRecord", record_event, 8},
    {"hipEventRecordWithFlags", record_event, 8},
    {"hipSetDevice", set_device},
};

}  // namespace shapes

constexpr std::string_view kPerThreadSuffix = "_spt";

// Its name is empty if the call is not in the table.
constexpr CallShape shape_of(std::string_view name) {
  if (name.ends_with(kPerThreadSuffix)) name.remove_suffix(kPerThreadSuffix.size());
  for (const CallShape& shape : shapes::kAll) {
    if (shape.name == name) return shape;
  }
  return {};
}

// In hipLaunchConfig_t and in HIP_LAUNCH_CONFIG.
constexpr size_t kStreamInConfiguration = 32;

}  // namespace gpuwhy::agent::hip
