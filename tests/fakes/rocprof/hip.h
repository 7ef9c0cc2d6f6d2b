/* A stand-in for a HIP runtime without rocprofiler-sdk. Only the calls' names are AMD's. */
#ifndef FAKE_OLD_HIP_H
#define FAKE_OLD_HIP_H

#include <stdint.h>

void hipLaunchKernel(const char* kernel, int64_t duration_ns);
void hipMemcpy(int64_t bytes);
void hipDeviceSynchronize(void);

/* What a tool's library is told of each call. The work's times are 0 if there is none. */
struct fake_call {
  const char* name;
  const char* kernel;
  int64_t bytes;
  int64_t start, end, work_start, work_end;
};
void fake_tool_record(const struct fake_call* call);

#endif
