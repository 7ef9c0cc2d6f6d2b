/* A stand-in for librocprofiler-sdk-roctx, which unlike libroctx64 reports its calls to the SDK. */
#include <pthread.h>

#include "tables.h"

static ApiTable table = {untraced_call};

static void start(void) {
  register_table("roctx", &table);
}

static uint64_t answer(const void* result) {
  return *(const uint64_t*)result;
}

static uint64_t call(const char* name, uint64_t argument, uint64_t result) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start);
  return table.call(name, &argument, sizeof argument, answer, &result);
}

static _Thread_local int level;
static _Atomic uint64_t last_id;

void roctxMarkA(const char* message) {
  call(__func__, (uintptr_t)message, 0);
}

int roctxRangePushA(const char* message) {
  return (int)call(__func__, (uintptr_t)message, level++);
}

int roctxRangePop(void) {
  return (int)call(__func__, 0, level > 0 ? --level : -1);
}

uint64_t roctxRangeStartA(const char* message) {
  return call(__func__, (uintptr_t)message, ++last_id);
}

void roctxRangeStop(uint64_t id) {
  call(__func__, id, 0);
}

int roctxProfilerPause(uint64_t thread) {
  return (int)call(__func__, thread, 0);
}

int roctxProfilerResume(uint64_t thread) {
  return (int)call(__func__, thread, 0);
}
