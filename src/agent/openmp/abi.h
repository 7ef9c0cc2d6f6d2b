// The part of the OpenMP tools interface (OMPT) that we use, as OpenMP 5.1 and 6.0 define it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuwhy::agent::openmp {

union Data {
  uint64_t value;
  void* pointer;
};

enum Callback : int {
  kTargetCallback = 8,
  kDeviceInitializeCallback = 12,
  kTargetEmiCallback = 33,
  kTargetDataOpEmiCallback = 34,
  kTargetSubmitEmiCallback = 35,
};

// Lower results of setting a callback mean that it will never be called.
constexpr int kSetSometimes = 3;

// Bits: one callback can be both.
enum Endpoint : int { kScopeBegin = 1, kScopeEnd = 2 };

enum Construct : int { kTarget = 1, kTargetEnterData, kTargetExitData, kTargetUpdate };
constexpr int kNowait = 8;  // added to a Construct

enum DataOperation : int {
  kAlloc = 1,
  kTransferToDevice,
  kTransferFromDevice,
  kDelete,
  kTransfer = 7,
  kMemset,
  kTransferRect,
};
constexpr int kAsync = 16;  // added to a DataOperation

using Function = void (*)();
using LookUp = Function (*)(const char* name);
using SetCallback = int (*)(Callback which, Function callback);

struct Tool {
  int (*initialize)(LookUp look_up, int initial_device, Data* tool_data);
  void (*finalize)(Data* tool_data);
  Data tool_data;
};

using StartTool = Tool*(unsigned version, const char* runtime);

using DeviceInitialize = void(int device, const char* type, void* handle, LookUp look_up,
                              const char* documentation);
using Target = void(Construct construct, Endpoint endpoint, int device, Data* task, uint64_t id,
                    const void* return_address);
using TargetEmi = void(Construct construct, Endpoint endpoint, int device, Data* task, Data* target_task,
                       Data* target, const void* return_address);
using TargetDataOpEmi = void(Endpoint endpoint, Data* target_task, Data* target, uint64_t* id,
                             DataOperation operation, void* from, int from_device, void* to, int to_device,
                             size_t bytes, const void* return_address);
using TargetSubmitEmi = void(Endpoint endpoint, Data* target, uint64_t* id, unsigned teams);

}  // namespace gpuwhy::agent::openmp
