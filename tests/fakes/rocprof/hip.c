#include "hip.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int64_t busy_until;

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_BOOTTIME, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void wait_until(int64_t ns) {
  const struct timespec time = {ns / 1000000000, ns % 1000000000};
  while (clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME, &time, NULL) != 0) {
  }
}

/* The runtime loads HSA_TOOLS_LIB itself. rocprofv3's library is preloaded. */
static void tell_tool(struct fake_call call) {
  const char* listed = getenv("HSA_TOOLS_LIB");
  void* library = listed != NULL ? dlopen(listed + strspn(listed, " "), RTLD_NOW) : dlopen(NULL, RTLD_NOW);
  void (*record)(const struct fake_call*) = NULL;
  if (library != NULL) *(void**)&record = dlsym(library, "fake_tool_record");
  call.end = now();
  if (record != NULL) record(&call);
}

static struct fake_call enqueue(const char* name, int64_t duration_ns) {
  const int64_t start = now();
  wait_until(start + 5000);
  const int64_t work_start = busy_until > now() ? busy_until : now();
  busy_until = work_start + duration_ns;
  return (struct fake_call){.name = name, .start = start, .work_start = work_start, .work_end = busy_until};
}

void hipLaunchKernel(const char* kernel, int64_t duration_ns) {
  struct fake_call call = enqueue("hipLaunchKernel", duration_ns);
  call.kernel = kernel;
  tell_tool(call);
}

void hipMemcpy(int64_t bytes) {
  struct fake_call call = enqueue("hipMemcpy", 20000);
  call.bytes = bytes;
  wait_until(busy_until);
  tell_tool(call);
}

void hipDeviceSynchronize(void) {
  const int64_t start = now();
  wait_until(busy_until);
  tell_tool((struct fake_call){.name = "hipDeviceSynchronize", .start = start});
}
