// Lets one source serve nvcc and hipcc. The two runtimes differ in little but a prefix: GPU(Malloc) is
// cudaMalloc or hipMalloc.
#pragma once

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
using DeviceProperties = hipDeviceProp_t;
constexpr const char* kRuntime = "HIP";
#else
#include <cuda_runtime.h>
#define GPU(name) cuda##name
using DeviceProperties = cudaDeviceProp;
constexpr const char* kRuntime = "CUDA";
#endif

// Ends the program with a message if the call fails.
#define CHECK(call) check(call, #call)

inline void check(GPU(Error_t) status, const char* call) {
  if (status == GPU(Success)) return;
  std::fprintf(stderr, "%s: %s failed with %s\n", program_invocation_short_name, call,
               GPU(GetErrorName)(status));
  std::exit(1);
}

// The number of GPUs. If there is none, the program ends with `status`.
inline int require_device(int status) {
  int count = 0;
  const GPU(Error_t) error = GPU(GetDeviceCount)(&count);
  if (error == GPU(Success) && count > 0) return count;
  std::fprintf(stderr, "%s: no %s device (%s); it needs a GPU, and a driver as new as its compiler\n",
               program_invocation_short_name, kRuntime, GPU(GetErrorName)(error));
  std::exit(status);
}
