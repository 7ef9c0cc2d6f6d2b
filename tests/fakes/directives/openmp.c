/* A stand-in for an OpenMP runtime with two GPUs. FAKE_RUNTIME chooses among:
     amd       its devices are AMD's, and otherwise NVIDIA's
     llvm-16   it accepts no target callback
     llvm-17   it gives addresses within itself for constructs
     5.0       it has only the callbacks without ends
     6.0       it reports copies without their direction, and the host as device -1 */
#include <dlfcn.h>
#include <stdint.h>

#include "runtimes.h"

enum { kTarget = 8, kDeviceInitialize = 12, kTargetEmi = 33, kDataOpEmi, kSubmitEmi, kCallbacks };
enum { kBegin = 1, kEnd };
enum { kNever = 1, kAlways = 5 };
enum { kAlloc = 1, kToDevice, kFromDevice, kDelete, kAssociate, kTransfer = 7, kMemset, kAsync = 16 };

typedef void (*Function)(void);
typedef struct {
  int (*initialize)(Function (*look_up)(const char*), int host, uint64_t* data);
  void (*finalize)(uint64_t* data);
  uint64_t data;
} Tool;

static Function callbacks[kCallbacks];
static Submit* submit;
static int host;
static __thread uint64_t task, target, operation_id;

static int set_callback(int which, Function callback) {
  if (which >= kCallbacks || has_trait("llvm-16") || (has_trait("5.0") && which >= kTargetEmi)) return kNever;
  callbacks[which] = callback;
  return kAlways;
}

static Function look_up(const char* name) {
  return strcmp(name, "ompt_set_callback") == 0 ? (Function)set_callback : NULL;
}

void omp_start(Submit* driver) {
  submit = driver;
  host = has_trait("6.0") ? -1 : 2;
  Tool* (*start)(unsigned, const char*) =
      (Tool * (*)(unsigned, const char*)) dlsym(RTLD_DEFAULT, "ompt_start_tool");
  Tool* tool = start != NULL ? start(202011, "stand-in") : NULL;
  if (tool != NULL && !tool->initialize(look_up, host, &tool->data)) memset(callbacks, 0, sizeof callbacks);
  submit("start");
  for (int device = 0; device < 2 && callbacks[kDeviceInitialize] != NULL; ++device) {
    ((void (*)(int, const char*, void*, void*, const char*))callbacks[kDeviceInitialize])(
        device, has_trait("amd") ? "gfx942" : "sm_90", NULL, NULL, NULL);
  }
}

static void construct(int kind, int endpoint, const void* address) {
  if (has_trait("llvm-17")) address = (const char*)omp_start + 1;
  if (callbacks[kTargetEmi] != NULL) {
    ((void (*)(int, int, int, uint64_t*, uint64_t*, uint64_t*, const void*))callbacks[kTargetEmi])(
        kind, endpoint, 0, &task, NULL, &target, address);
  } else if (callbacks[kTarget] != NULL) {
    ((void (*)(int, int, int, uint64_t*, uint64_t, const void*))callbacks[kTarget])(kind, endpoint, 0, &task,
                                                                                    1, address);
  }
}

static void data_operation(int kind, int from, int to, size_t bytes, const char* work) {
  if (has_trait("6.0") && (kind == kToDevice || kind == kFromDevice)) kind = kTransfer + kAsync;
  for (int endpoint = kBegin; endpoint <= kEnd; ++endpoint) {
    if (endpoint == kEnd && work != NULL) submit(work);
    if (callbacks[kDataOpEmi] == NULL) continue;
    ((void (*)(int, uint64_t*, uint64_t*, uint64_t*, int, void*, int, void*, int, size_t,
               const void*))callbacks[kDataOpEmi])(endpoint, NULL, &target, &operation_id, kind, NULL, from,
                                                   NULL, to, bytes, NULL);
  }
}

void omp_enter_data(size_t bytes) {
  construct(2, kBegin, __builtin_return_address(0));
  data_operation(kAlloc, host, 0, bytes, NULL);
  data_operation(kToDevice, host, 0, bytes, "upload");
  construct(2, kEnd, __builtin_return_address(0));
}

void omp_target(int nowait) {
  construct(nowait ? 9 : 1, kBegin, __builtin_return_address(0));
  for (int endpoint = kBegin; endpoint <= kEnd; ++endpoint) {
    if (endpoint == kEnd) submit("kernel");
    if (callbacks[kSubmitEmi] == NULL) continue;
    ((void (*)(int, uint64_t*, uint64_t*, unsigned))callbacks[kSubmitEmi])(endpoint, &target, &operation_id,
                                                                           0);
  }
  construct(nowait ? 9 : 1, kEnd, __builtin_return_address(0));
}

// NOLINTNEXTLINE(bugprone-reserved-identifier)
int __tgt_target_kernel(const void* location, int64_t device, int teams, int threads, void* kernel,
                        void* arguments) {
  (void)location, (void)device, (void)teams, (void)threads, (void)kernel, (void)arguments;
  omp_target(0);
  return 0;
}

void omp_exit_data(size_t bytes) {
  construct(3, kBegin, __builtin_return_address(0));
  data_operation(kFromDevice, 0, host, bytes, "download");
  data_operation(kDelete, 0, -1, 0, NULL);
  construct(3, kEnd, __builtin_return_address(0));
}

void omp_routines(void) {
  data_operation(kAssociate, host, 0, 100, NULL);
  data_operation(kFromDevice, 0, 1, 200, NULL);
  data_operation(kMemset, host, 1, 300, NULL);
}
