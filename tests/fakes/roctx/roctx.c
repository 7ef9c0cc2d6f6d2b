#include "roctx.h"

static _Thread_local int level;
static _Atomic uint64_t last_id;
static _Atomic long calls;

void roctxMarkA(const char* message) {
  (void)message;
  ++calls;
}

int roctxRangePushA(const char* message) {
  (void)message;
  ++calls;
  return level++;
}

int roctxRangePop(void) {
  ++calls;
  return level > 0 ? --level : -1;
}

uint64_t roctxRangeStartA(const char* message) {
  (void)message;
  ++calls;
  return ++last_id;
}

void roctxRangeStop(uint64_t id) {
  (void)id;
  ++calls;
}

long fake_roctx_calls(void) {
  return calls;
}
