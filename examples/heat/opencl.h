// Just enough OpenCL set-up for the example. Any failure ends the program with a message.
#pragma once

#include <CL/cl.h>

#include <string>

void check(cl_int status, const char* what);

struct Device {
  cl_device_id id = nullptr;
  bool is_gpu = false;
  cl_uint compute_units = 1;
  std::string name;
  std::string platform;
};

// The first GPU of any platform, or else the first device of any kind.
Device pick_device();

cl_kernel build_kernel(cl_context context, const Device& device, const char* source, const char* name);
