// The part of CUPTI's interface that we use. Records have only grown at their ends from CUDA 12.1 to 13.2, so
// these are their common beginnings. A test holds all of it against NVIDIA's headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuwhy::agent::cuda {

enum Result : int { kSuccess = 0, kInvalidDevice = 2, kNotInitialized = 15, kMultipleSubscribers = 39 };

constexpr uint32_t kOldestVersion = 18;  // CUDA 11.8 and 12.1
constexpr uint32_t kFirstWithOverheadThreads =
    22;                                        // 12.4; before, overhead records ignore the thread id type
constexpr uint32_t kFirstToTakeNoBuffer = 27;  // 12.9; before, a refused buffer is a crash
constexpr uint32_t kFragileVersion =
    130000;  // 13.0 without updates; can crash in a flush and hang in a disable
constexpr uint32_t kFirstUnknownVersion = 140000;

enum Domain : uint32_t { kDriverApi = 1, kRuntimeApi = 2, kResource = 3, kState = 6 };
constexpr uint32_t kContextCreated = 1;
constexpr uint32_t kFatalError = 1;
constexpr uint32_t kApiEnter = 0;
constexpr uint32_t kFlushForced = 1;
enum ThreadIdType : uint32_t { kDefaultThreadIds, kSystemThreadIds };

struct CallbackData {
  uint32_t site;
  const char* function_name;
  const char* parameters;
  const int* return_value;
  const char* symbol_name;
  void* context;
  uint32_t context_uid;
  uint64_t* correlation_data;
  uint32_t correlation;
};

struct StateData {
  int result;
  const char* message;
};

struct SubscriberParameters {
  size_t size;
  const char* name;
  char* rival_name;
  size_t rival_name_bytes;
};

// Kind 3, the other kind for kernels, would make them run one at a time.
enum Kind : uint32_t {
  kMemcpy = 1,
  kMemset = 2,
  kConcurrentKernel = 10,
  kOverhead = 17,
  kPeerMemcpy = 22,
  kUnifiedMemoryCounter = 25
};

struct KernelRecord {
  Kind kind;
  uint16_t unused_a;
  uint16_t registers;
  uint64_t unused_b;
  uint64_t start;
  uint64_t end;
  uint64_t completed;
  uint32_t device;
  uint32_t context;
  uint32_t stream;
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t static_shared_bytes;
  uint32_t dynamic_shared_bytes;
  uint32_t unused_c[2];
  uint32_t correlation;
  uint64_t grid_id;
  const char* name;
  uint32_t unused_d[11];
  uint32_t graph;
};

enum CopyKind : uint8_t { kHtoD = 1, kDtoH, kHtoA, kAtoH, kAtoA, kAtoD, kDtoA, kDtoD, kHtoH, kPtoP };
constexpr uint8_t kPageable = 1;

// A fill's is the same, except for the three kinds.
struct CopyRecord {
  Kind kind;
  CopyKind copy_kind;
  uint8_t source_kind;
  uint8_t destination_kind;
  uint64_t bytes;
  uint64_t start;
  uint64_t end;
  uint32_t device;
  uint32_t context;
  uint32_t stream;
  uint32_t correlation;  // of a peer copy, it is the source device
  uint32_t unused_a[3];
  uint32_t peer_correlation;
  uint64_t unused_b;
  uint32_t graph;
  uint32_t unused_c;
  uint32_t peer_graph;
};

enum OverheadKind : uint32_t {
  kDriverCompiler = 1,
  kInstrumentation = 2 << 16,
  kTracerResource = 3 << 16,
  kModuleLoading = 4 << 16,
  kLazyLoading = 5 << 16,
  kCommandBufferFull = 6 << 16,
  kBufferRequest = 7 << 16,
};
constexpr uint32_t kObjectThread = 2;

struct OverheadRecord {
  Kind kind;
  OverheadKind overhead_kind;
  uint32_t object_kind;
  uint32_t process;
  uint32_t thread;
  uint64_t start;
  uint64_t end;
};

enum CounterKind : uint32_t { kBytesHtoD = 1, kBytesDtoH, kCpuFault, kGpuFault, kThrashing, kBytesDtoD = 8 };
constexpr uint32_t kAllDevices = 2;

struct CounterConfiguration {
  uint32_t scope;
  CounterKind kind;
  uint32_t device;
  uint32_t enable;
};

struct CounterRecord {
  Kind kind;
  CounterKind counter_kind;
  uint64_t value;
  uint64_t start;
  uint64_t end;
  uint64_t address;
  uint32_t source;
  uint32_t destination;
};

// What the driver's calls are given, by their names without "_ptsz". 0 is none; other offsets are 1 more than
// where the member lies.
struct Parameters {
  const char* name;
  uint8_t stream;
  uint8_t bytes = 0;
  bool stream_in_configuration = false;  // which the first parameter points to
};

constexpr Parameters kParameters[] = {
    {"cuGraphLaunch", 1 + 8},
    {"cuLaunchCooperativeKernel", 1 + 40},
    {"cuLaunchHostFunc", 1 + 0},
    {"cuLaunchKernel", 1 + 40},
    {"cuLaunchKernelEx", 1 + 32, 0, true},
    {"cuMemAllocAsync", 1 + 16, 1 + 8},
    {"cuMemAllocFromPoolAsync", 1 + 24, 1 + 8},
    {"cuMemAllocHost_v2", 0, 1 + 8},
    {"cuMemAllocManaged", 0, 1 + 8},
    {"cuMemAlloc_v2", 0, 1 + 8},
    {"cuMemCreate", 0, 1 + 8},
    {"cuMemHostAlloc", 0, 1 + 8},
    {"cuMemcpy2DAsync_v2", 1 + 8},
    {"cuMemcpy3DAsync_v2", 1 + 8},
    {"cuMemcpy3DPeerAsync", 1 + 8},
    {"cuMemcpyAsync", 1 + 24},
    {"cuMemcpyDtoDAsync_v2", 1 + 24},
    {"cuMemcpyDtoHAsync_v2", 1 + 24},
    {"cuMemcpyHtoDAsync_v2", 1 + 24},
    {"cuMemcpyPeerAsync", 1 + 40},
    {"cuMemsetD16Async", 1 + 24},
    {"cuMemsetD2D16Async", 1 + 40},
    {"cuMemsetD2D32Async", 1 + 40},
    {"cuMemsetD2D8Async", 1 + 40},
    {"cuMemsetD32Async", 1 + 24},
    {"cuMemsetD8Async", 1 + 24},
    {"cuStreamSynchronize", 1 + 0},
};

constexpr uint64_t kLegacyStream = 1;
constexpr uint64_t kPerThreadStream = 2;

using Callback = void (*)(void* data, Domain domain, uint32_t id, const void* details);
using BufferRequested = void (*)(uint8_t** buffer, size_t* bytes, size_t* most_records);
using BufferCompleted = void (*)(void* context, uint32_t stream, uint8_t* buffer, size_t bytes, size_t used);

}  // namespace gpuwhy::agent::cuda
