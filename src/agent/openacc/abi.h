// The part of OpenACC's profiling interface that we use. The standard fixes the numbers and layouts but for
// the device type: GCC and NVIDIA number GPUs differently, and Cray makes the type 64 bits wide.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuwhy::agent::openacc {

// From kEnterDataStart on, the next number is the matching end.
enum Event : int {
  kAlloc = 8,
  kEnterDataStart = 10,
  kExitDataStart = 12,
  kUpdateStart = 14,
  kComputeConstructStart = 16,
  kEnqueueLaunchStart = 18,
  kEnqueueUploadStart = 20,
  kEnqueueDownloadStart = 22,
  kWaitStart = 24,
  kLast = 26,
};

enum Construct : int { kParallel = 0, kKernels = 1, kRuntimeApi = 15, kSerial = 16 };

constexpr int kDeviceHost = 2;
constexpr int kGccDeviceRadeon = 8;
constexpr int kDeviceApiCuda = 1;

struct ProfInfo {
  Event event_type;
  int valid_bytes;
  int version;
  int device_type;
  int device_number;
  int thread_id;
  int64_t async;
  int64_t async_queue;
  const char* src_file;
  const char* func_name;
  int line_no;
};

struct EventInfo {
  Event event_type;
  int valid_bytes;
  Construct parent_construct;
  int implicit;
  void* tool_info;
  const char* name;  // of the variable or kernel; other events end before it
  size_t bytes;      // in data events
};

struct ApiInfo {
  int device_api;
};

using Callback = void (*)(ProfInfo* info, EventInfo* event, ApiInfo* api);
using Register = void (*)(Event event, Callback callback, int how);

// libgomp's own record of a thread, since GCC 10. Only its start is given.
struct GccThread {
  void* devices_and_data[4];
  ProfInfo* prof_info;
  ApiInfo* api_info;
};

}  // namespace gpuwhy::agent::openacc
