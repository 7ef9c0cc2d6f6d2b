#include "opencl.h"

#include <cstdio>
#include <cstdlib>
#include <vector>

void check(cl_int status, const char* what) {
  if (status == CL_SUCCESS) return;
  std::fprintf(stderr, "heat: %s failed with OpenCL error %d\n", what, status);
  std::exit(1);
}

Device pick_device() {
  cl_uint count = 0;
  if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS) count = 0;
  std::vector<cl_platform_id> platforms(count);
  if (count > 0) check(clGetPlatformIDs(count, platforms.data(), nullptr), "clGetPlatformIDs");

  for (const cl_device_type type : {cl_device_type{CL_DEVICE_TYPE_GPU}, cl_device_type{CL_DEVICE_TYPE_ALL}}) {
    for (cl_platform_id platform : platforms) {
      cl_device_id id = nullptr;
      if (clGetDeviceIDs(platform, type, 1, &id, nullptr) != CL_SUCCESS) continue;
      char name[512] = {};
      char platform_name[512] = {};
      clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof name - 1, name, nullptr);
      clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof platform_name - 1, platform_name, nullptr);
      cl_uint units = 1;
      clGetDeviceInfo(id, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, nullptr);
      return {id, type == CL_DEVICE_TYPE_GPU, units, name, platform_name};
    }
  }
  std::fputs("heat: no OpenCL device; install a GPU's OpenCL driver, or PoCL (pocl-opencl-icd)\n", stderr);
  std::exit(1);
}

cl_kernel build_kernel(cl_context context, const Device& device, const char* source, const char* name) {
  cl_int status = CL_SUCCESS;
  cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, &status);
  check(status, "clCreateProgramWithSource");
  status = clBuildProgram(program, 1, &device.id, "", nullptr, nullptr);
  if (status != CL_SUCCESS) {
    std::vector<char> log(65536);
    clGetProgramBuildInfo(program, device.id, CL_PROGRAM_BUILD_LOG, log.size() - 1, log.data(), nullptr);
    std::fputs(log.data(), stderr);
  }
  check(status, "clBuildProgram");
  cl_kernel kernel = clCreateKernel(program, name, &status);
  check(status, "clCreateKernel");
  clReleaseProgram(program);
  return kernel;
}
