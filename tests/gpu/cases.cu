// cases CASE [ARGUMENT]: GPU work of known counts, sizes and durations, which the tests beside this file look
// for in the report. The status is 77 if this machine cannot run the case.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "spin.h"

#ifndef __HIPCC__
#include <cuda.h>
#endif
#if !defined(__HIPCC__) && __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#define HAVE_NVTX
#endif

#define SPINNING_KERNEL(name)                          \
  extern "C" __global__ void name(Duration duration) { \
    spin(duration);                                    \
  }
SPINNING_KERNEL(alpha)
SPINNING_KERNEL(bravo)
SPINNING_KERNEL(charlie)
SPINNING_KERNEL(delta)
SPINNING_KERNEL(endless)

extern "C" __global__ void increment(int* values) {
  ++values[blockIdx.x * blockDim.x + threadIdx.x];
}

namespace shapes {

// With 1,024 bytes of static shared memory, and 2,048 of dynamic.
template <class Value>
__global__ void shaped(Value* result) {
  __shared__ Value fixed[256];
  extern __shared__ Value sized[];
  const unsigned index = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  fixed[index] = index;
  sized[index] = index;
  __syncthreads();
  if (index == 0) *result = fixed[blockIdx.x] + sized[blockIdx.y];
}

}  // namespace shapes

namespace {

using Stream = GPU(Stream_t);
using Text = const std::string&;

constexpr int kCannotRun = 77;
constexpr size_t kMiB = 1 << 20;

[[noreturn]] void cannot_run(Text reason) {
  std::fprintf(stderr, "%s\n", reason.c_str());
  std::exit(kCannotRun);
}

void expect(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "cases: expected %s\n", what);
  std::exit(1);
}

void launch(void (*kernel)(Duration), int count, uint64_t us, Stream stream = nullptr) {
  for (int i = 0; i < count; ++i) kernel<<<1, 1, 0, stream>>>(microseconds(us));
  CHECK(GPU(GetLastError)());
}

void synchronize() {
  CHECK(GPU(DeviceSynchronize)());
}

void sleep_ms(int count) {
  std::this_thread::sleep_for(std::chrono::milliseconds(count));
}

Stream new_stream() {
  Stream stream = nullptr;
  CHECK(GPU(StreamCreateWithFlags)(&stream, GPU(StreamNonBlocking)));
  return stream;
}

void* on_device(size_t bytes) {
  void* memory = nullptr;
  CHECK(GPU(Malloc)(&memory, bytes));
  return memory;
}

void* pinned(size_t bytes) {
  void* memory = nullptr;
#ifdef __HIPCC__
  CHECK(hipHostMalloc(&memory, bytes, hipHostMallocDefault));
#else
  CHECK(cudaHostAlloc(&memory, bytes, cudaHostAllocDefault));
#endif
  return memory;
}

// NVTX or ROCTx. The ROCTx library is found as the dynamic linker would find it for a program linked with it.
struct Markers {
  int (*push)(const char*);
  int (*pop)();
  void (*mark)(const char*);
};

Markers markers([[maybe_unused]] Text library) {
#if defined(__HIPCC__)
  if (dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL) == nullptr) cannot_run(dlerror());
  return {reinterpret_cast<int (*)(const char*)>(dlsym(RTLD_DEFAULT, "roctxRangePushA")),
          reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "roctxRangePop")),
          reinterpret_cast<void (*)(const char*)>(dlsym(RTLD_DEFAULT, "roctxMarkA"))};
#elif defined(HAVE_NVTX)
  return {nvtxRangePushA, nvtxRangePop, nvtxMarkA};
#else
  cannot_run("this CUDA toolkit has no NVTX headers");
#endif
}

// A line for each GPU: its PCI address and its name.
void describe(Text) {
  for (int device = 0; device < require_device(kCannotRun); ++device) {
    char address[32] = {};
    DeviceProperties properties{};
    CHECK(GPU(DeviceGetPCIBusId)(address, sizeof address, device));
    CHECK(GPU(GetDeviceProperties)(&properties, device));
    std::printf("%s %s\n", address, properties.name);
  }
}

void kernels(Text) {
  launch(alpha, 100, 200);
  launch(bravo, 10, 5000);
  synchronize();
}

void shape(Text) {
  auto* result = static_cast<float*>(on_device(sizeof(float)));
  shapes::shaped<float><<<dim3(5, 3, 2), dim3(32, 4, 2), 2048>>>(result);
  CHECK(GPU(GetLastError)());
  synchronize();
  GPU(FuncAttributes) attributes{};
  CHECK(GPU(FuncGetAttributes)(&attributes, reinterpret_cast<const void*>(shapes::shaped<float>)));
  std::printf("%d\n", attributes.numRegs);
}

void flood(Text) {
  launch(alpha, 200'000, 0);
  synchronize();
}

void waits(Text) {
  for (int round = 0; round < 125; ++round) {
    uint64_t us = 0;
    for (const auto kernel : {alpha, bravo, charlie, delta}) {
      launch(kernel, 1, us += 500);
      synchronize();
    }
  }
}

// Five copies of 8 MiB. `kind` is a direction, with "-pinned" after it for asynchronous ones of pinned
// memory.
void copies(Text kind) {
  constexpr size_t kBytes = 8 * kMiB;
  const bool is_pinned = kind.find("-pinned") != std::string::npos;
  std::vector<char> pageable(kBytes, 1);
  const auto side = [&](char letter) {
    return letter == 'd' ? on_device(kBytes) : is_pinned ? pinned(kBytes) : pageable.data();
  };
  const void* from = side(kind.at(0));
  void* into = side(kind.at(2));
  const auto direction = kind[0] == 'h'   ? GPU(MemcpyHostToDevice)
                         : kind[2] == 'h' ? GPU(MemcpyDeviceToHost)
                                          : GPU(MemcpyDeviceToDevice);
  for (int i = 0; i < 5; ++i) {
    if (is_pinned) {
      CHECK(GPU(MemcpyAsync)(into, from, kBytes, direction, nullptr));
    } else {
      CHECK(GPU(Memcpy)(into, from, kBytes, direction));
    }
  }
  synchronize();
}

void fills(Text) {
  void* memory = on_device(8 * kMiB);
  CHECK(GPU(Memset)(memory, 1, 8 * kMiB));
  CHECK(GPU(MemsetAsync)(memory, 2, 4 * kMiB, nullptr));
  synchronize();
}

// One kernel for all, since loading another could wait for those that run.
void streams(Text) {
  const Stream all[] = {new_stream(), new_stream(), new_stream()};
  for (int round = 0; round < 4; ++round) {
    for (const Stream stream : all) launch(alpha, 1, 50'000, stream);
  }
  for (const Stream stream : all) CHECK(GPU(StreamSynchronize)(stream));
}

void events(Text) {
  const Stream producer = new_stream();
  const Stream consumer = new_stream();
  GPU(Event_t) event = nullptr;
  CHECK(GPU(EventCreate)(&event));
  for (int round = 0; round < 5; ++round) {
    launch(alpha, 1, 20'000, producer);
    CHECK(GPU(EventRecord)(event, producer));
    CHECK(GPU(StreamWaitEvent)(consumer, event, 0));
    launch(bravo, 1, 20'000, consumer);
    CHECK(GPU(EventRecord)(event, consumer));
    CHECK(GPU(EventSynchronize)(event));
  }
}

// The threads end before their work does.
void threads(Text) {
  std::vector<std::thread> all;
  for (int i = 0; i < 16; ++i) all.emplace_back([] { launch(alpha, 200, 100, new_stream()); });
  for (std::thread& thread : all) thread.join();
  synchronize();
}

void graph(Text) {
  const Stream stream = new_stream();
  GPU(Graph_t) captured = nullptr;
  GPU(GraphExec_t) runnable = nullptr;
  CHECK(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeGlobal)));
  launch(alpha, 2, 200, stream);
  sleep_ms(300);  // a flush of the tracer during a capture must not spoil it
  launch(bravo, 1, 1000, stream);
  CHECK(GPU(StreamEndCapture)(stream, &captured));
  CHECK(GPU(GraphInstantiateWithFlags)(&runnable, captured, 0));
  for (int i = 0; i < 20; ++i) CHECK(GPU(GraphLaunch)(runnable, stream));
  CHECK(GPU(StreamSynchronize)(stream));
}

#ifdef __HIPCC__
void module(Text path) {
  hipModule_t loaded = nullptr;
  hipFunction_t function = nullptr;
  CHECK(hipModuleLoad(&loaded, path.c_str()));
  CHECK(hipModuleGetFunction(&function, loaded, "from_module"));
  Duration duration = microseconds(1000);
  void* arguments[] = {&duration};
  for (int i = 0; i < 30; ++i) {
    CHECK(hipModuleLaunchKernel(function, 4, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
  }
  synchronize();
  CHECK(hipModuleUnload(loaded));
}
#else
// Without the runtime, as compilers of kernels do it. The driver is not linked, so that all else starts
// without.
void module(Text path) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) cannot_run(dlerror());
#define DRIVER(name, ...)                                                                      \
  expect(reinterpret_cast<decltype(&name)>(dlsym(driver, #name))(__VA_ARGS__) == CUDA_SUCCESS, \
         #name " to succeed")
  CUdevice device = 0;
  CUcontext context = nullptr;
  CUmodule loaded = nullptr;
  CUfunction function = nullptr;
  DRIVER(cuInit, 0);
  DRIVER(cuDeviceGet, &device, 0);
  DRIVER(cuDevicePrimaryCtxRetain, &context, device);
  DRIVER(cuCtxSetCurrent, context);
  DRIVER(cuModuleLoad, &loaded, path.c_str());
  DRIVER(cuModuleGetFunction, &function, loaded, "from_module");
  Duration duration = microseconds(1000);
  void* arguments[] = {&duration};
  for (int i = 0; i < 30; ++i)
    DRIVER(cuLaunchKernel, function, 4, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr);
  DRIVER(cuStreamSynchronize, nullptr);
  DRIVER(cuModuleUnload, loaded);
}
#endif

void allocations(Text) {
  for (const size_t mebibytes : {1, 2, 4}) CHECK(GPU(Free)(on_device(mebibytes * kMiB)));
  pinned(3 * kMiB);
}

void refused_launch(Text) {
  launch(alpha, 1, 100);
  bravo<<<1, 4096>>>(microseconds(100));
  expect(GPU(GetLastError)() != GPU(Success), "a block of 4,096 threads to be refused");
  synchronize();
}

// 32 MiB go to the device and back.
void managed(Text) {
  constexpr size_t kCount = 32 * kMiB / sizeof(int);
  DeviceProperties properties{};
  CHECK(GPU(GetDeviceProperties)(&properties, 0));
  if (properties.concurrentManagedAccess == 0) cannot_run("this GPU does not page managed memory on demand");
  int* values = nullptr;
  CHECK(GPU(MallocManaged)(&values, kCount * sizeof(int)));
  std::fill_n(values, kCount, 1);
  increment<<<kCount / 256, 256>>>(values);
  synchronize();
  expect(std::all_of(values, values + kCount, [](int value) { return value == 2; }), "each value to be 2");
  CHECK(GPU(Free)(values));
}

void two_devices(Text) {
  if (require_device(kCannotRun) < 2) cannot_run("this needs two GPUs");
  void* memory[2] = {};
  for (const int device : {0, 1}) {
    CHECK(GPU(SetDevice)(device));
    memory[device] = on_device(8 * kMiB);
    launch(alpha, device == 0 ? 10 : 30, 5000);
    synchronize();
  }
  CHECK(GPU(MemcpyPeer)(memory[0], 0, memory[1], 1, 8 * kMiB));
  for (const int device : {0, 1}) {
    CHECK(GPU(SetDevice)(device));
    synchronize();
  }
}

// Nothing is waited for in the region, so its work runs after it has closed, and earlier work while it is
// open.
void regions(Text library) {
  const Markers marker = markers(library);
  for (const auto kernel : {alpha, bravo, charlie, delta}) launch(kernel, 1, 0);  // loads them
  launch(alpha, 5, 10'000);
  marker.push("outer");
  launch(bravo, 7, 1000);
  marker.push("inner");
  launch(charlie, 3, 1000);
  marker.pop();
  marker.pop();
  marker.mark("between");
  launch(delta, 5, 1000);
  synchronize();
}

// The parent has records that are not yet delivered when it forks. Neither runtime works in such a child.
void forked(Text how_child_ends) {
  launch(alpha, 10, 1000);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    how_child_ends == "exit" ? std::exit(0) : _exit(0);
  }
  int status = 0;
  expect(child > 0 && waitpid(child, &status, 0) == child && status == 0, "the child to end well");
  launch(bravo, 10, 1000);
  synchronize();
}

// The kernel is endless only as far as the process can tell: it would end by itself after 8 seconds.
void killed(Text) {
  launch(alpha, 10, 1000);
  synchronize();
  sleep_ms(1000);
  launch(endless, 1, 8'000'000);
  std::thread([] {
    sleep_ms(2500);
    kill(getpid(), SIGKILL);
  }).detach();
  synchronize();
}

void never_waits(Text) {
  launch(alpha, 20, 1000);
  sleep_ms(1000);
}

void leaves_work_running(Text) {
  launch(alpha, 10, 1000);
  synchronize();
  launch(bravo, 1, 2'000'000);
}

void resets(Text) {
  launch(alpha, 10, 1000);
  synchronize();
  CHECK(GPU(DeviceReset)());
  launch(bravo, 10, 1000);
  synchronize();
}

const std::map<std::string, void (*)(Text)> kCases = {
    {"allocations", allocations},
    {"copies", copies},
    {"describe", describe},
    {"events", events},
    {"fills", fills},
    {"flood", flood},
    {"fork", forked},
    {"graph", graph},
    {"kernels", kernels},
    {"killed", killed},
    {"leaves-work-running", leaves_work_running},
    {"managed", managed},
    {"module", module},
    {"never-waits", never_waits},
    {"refused-launch", refused_launch},
    {"regions", regions},
    {"reset", resets},
    {"shape", shape},
    {"streams", streams},
    {"threads", threads},
    {"two-devices", two_devices},
    {"waits", waits},
};

}  // namespace

int main(int count, char** words) {
  const auto found = kCases.find(count > 1 ? words[1] : "");
  if (found == kCases.end()) {
    std::fputs("usage: cases CASE [ARGUMENT], where CASE is one of:\n", stderr);
    for (const auto& known : kCases) std::fprintf(stderr, "  %s\n", known.first.c_str());
    return 2;
  }
  if (found->first != "module") require_device(kCannotRun);
  found->second(count > 2 ? words[2] : "");
}
