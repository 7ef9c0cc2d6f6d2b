// A stand-in for NVIDIA's driver and runtime. It does what a script says, and reports it to CUPTI, if loaded.
#pragma once

#include <functional>
#include <span>

#include "script.h"

extern "C" {
// Loads the library in CUDA_INJECTION64_PATH, once.
int cuInit(unsigned flags);
// cudaLaunchKernel and then cudaDeviceSynchronize, in real time.
void standInRunKernel(const char* name);
}

namespace stand_in {

constexpr int64_t kNever = -1;        // as an end
constexpr int64_t kUnknownTime = -2;  // as a start

struct Call {
  const std::string* name;  // without a version
  uint32_t correlation;
  uint32_t device;
  const void* parameters;
  const char* symbol;
  int status;
};

// CUPTI's side. Times are wall-clock nanoseconds, and 0 is now.
struct Tracer {
  void (*call)(const Call& call, bool exiting, int64_t ns);
  void (*record)(const replay::Event& event, int64_t origin);
  void (*context_created)();
};

void attach(const Tracer& hooks);

// The names of all functions, which must be complete before cuInit.
std::vector<std::string>& functions();

// Makes the call, and the driver's beneath it. In a call, `graph` is the status, and `bytes` what it
// allocates.
void call(const replay::Event& event, std::span<const replay::Event* const> work, int64_t origin);
void record(const replay::Event& event, int64_t origin);

}  // namespace stand_in
