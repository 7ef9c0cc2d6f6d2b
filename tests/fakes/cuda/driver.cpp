#include "driver.h"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

namespace stand_in {
namespace {

Tracer tracer{};
bool initialized = false;

// The driver's call beneath, and which of its 8-byte parameters are the stream and the size.
struct Beneath {
  std::string name;
  int stream = -1;
  int bytes = -1;
};

const std::map<std::string, Beneath> kBeneath = {
    {"cudaLaunchKernel", {"cuLaunchKernel", 5}},
    {"cudaLaunchKernelExC", {"cuLaunchKernelEx", 4}},
    {"cudaGraphLaunch", {"cuGraphLaunch", 1}},
    {"cudaMemcpy", {"cuMemcpy"}},
    {"cudaMemcpyAsync", {"cuMemcpyAsync", 3}},
    {"cudaMemcpy2DAsync", {"cuMemcpy2DAsync_v2_ptsz", 1}},
    {"cudaMemsetAsync", {"cuMemsetD8Async", 3}},
    {"cudaMalloc", {"cuMemAlloc_v2", -1, 1}},
    {"cudaFree", {"cuMemFree_v2"}},
    {"cudaStreamSynchronize", {"cuStreamSynchronize", 0}},
    {"cudaDeviceSynchronize", {"cuCtxSynchronize"}},
    {"cudaStreamBeginCapture", {"cuStreamBeginCapture_v2", 0}},
    {"cudaStreamEndCapture", {"cuStreamEndCapture", 0}},
};

const Beneath* driver_call_for(const std::string& name) {
  if (const auto found = kBeneath.find(name); found != kBeneath.end()) return &found->second;
  for (const auto& [runtime_name, beneath] : kBeneath) {
    if (beneath.name == name) return &beneath;
  }
  return nullptr;
}

}  // namespace

void attach(const Tracer& hooks) {
  tracer = hooks;
}

std::vector<std::string>& functions() {
  static std::vector<std::string> names = [] {
    std::vector<std::string> known;
    for (const auto& [name, beneath] : kBeneath) known.insert(known.end(), {name, beneath.name});
    return known;
  }();
  return names;
}

void record(const replay::Event& event, int64_t origin) {
  if (tracer.record != nullptr) tracer.record(event, origin);
}

void call(const replay::Event& event, std::span<const replay::Event* const> work, int64_t origin) {
  const Beneath* beneath = driver_call_for(event.name);
  uint64_t parameters[8] = {};
  const uint64_t stream = work.empty() ? event.stream : work[0]->stream;
  if (beneath != nullptr && beneath->stream >= 0) parameters[beneath->stream] = stream << 8;
  if (beneath != nullptr && beneath->bytes >= 0) parameters[beneath->bytes] = event.bytes;
  const uint64_t* const with_configuration[4] = {parameters};
  const bool configured = beneath != nullptr && beneath->name == "cuLaunchKernelEx";

  const Call outer{&event.name,
                   static_cast<uint32_t>(event.correlation),
                   work.empty() ? event.device : work[0]->device,
                   configured ? static_cast<const void*>(with_configuration) : parameters,
                   work.empty() || work[0]->kind != "kernel" ? nullptr : work[0]->name.c_str(),
                   static_cast<int>(event.graph)};
  Call inner = outer;
  const bool nested = beneath != nullptr && beneath->name != event.name;
  if (nested) inner.name = &beneath->name;
  const auto report = [&](const Call& which, bool exiting) {
    if (tracer.call != nullptr)
      tracer.call(which, exiting, origin == 0 ? 0 : origin + (exiting ? event.end : event.start));
  };
  report(outer, false);
  if (nested) report(inner, false);
  for (const replay::Event* item : work) record(*item, origin);
  while (event.end == kNever) {
    std::puts("hanging");
    std::fflush(stdout);
    pause();
  }
  if (nested) report(inner, true);
  report(outer, true);
}

}  // namespace stand_in

extern "C" {

int cuInit(unsigned /*flags*/) {
  static const bool once = [] {
    const char* path = std::getenv("CUDA_INJECTION64_PATH");
    void* library = path != nullptr ? dlopen(path, RTLD_LAZY) : nullptr;
    if (library != nullptr) reinterpret_cast<int (*)()>(dlsym(library, "InitializeInjection"))();
    __atomic_store_n(&stand_in::initialized, true, __ATOMIC_RELEASE);
    if (stand_in::tracer.context_created != nullptr) stand_in::tracer.context_created();
    return true;
  }();
  return once ? 0 : 1;
}

void standInRunKernel(const char* name) {
  static std::atomic<uint64_t> correlation = 1 << 30;
  cuInit(0);
  const int64_t now = replay::now_ns(CLOCK_REALTIME);
  const replay::Event kernel{.kind = "kernel",
                             .start = now + 20'000,
                             .end = now + 120'000,
                             .correlation = ++correlation,
                             .stream = 7,
                             .name = name};
  const replay::Event* work[] = {&kernel};
  stand_in::call({.correlation = kernel.correlation, .name = "cudaLaunchKernel"}, work, 0);
  usleep(200);
  stand_in::call({.correlation = ++correlation, .name = "cudaDeviceSynchronize"}, {}, 0);
}

int cuDriverGetVersion(int* version) {
  *version = 12080;
  return 0;
}

int cuDeviceGet(int* device, int ordinal) {
  constexpr int kNotInitialized = 3;
  *device = ordinal;
  return __atomic_load_n(&stand_in::initialized, __ATOMIC_ACQUIRE) ? 0 : kNotInitialized;
}

int cuDeviceGetName(char* name, int room, int /*device*/) {
  std::snprintf(name, room, "Stand-in H100");
  return 0;
}

int cuDeviceGetPCIBusId(char* address, int room, int device) {
  std::snprintf(address, room, "0000:%02X:00.0", 0xCA + device);
  return 0;
}

int cuDeviceGetUuid(unsigned char* uuid, int device) {
  std::memset(uuid, 0xA0 + device, 16);
  return 0;
}

int cuDeviceGetUuid_v2(unsigned char* uuid, int device) {
  return cuDeviceGetUuid(uuid, std::getenv("STAND_IN_MIG") != nullptr ? 15 : device);
}
}
