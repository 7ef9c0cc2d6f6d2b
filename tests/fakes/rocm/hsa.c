/* A stand-in for the HSA runtime. Like it, this loads HSA_TOOLS_LIB only if no SDK took its table. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "tables.h"

static void submit(const Packet* packet) {
  (void)packet;
}

static void set_thread_time(int64_t ns) {
  (void)ns;
}

static void mishap(const char* what, const Packet* packet) {
  (void)what, (void)packet;
}

static HsaExtensions extensions = {.major = 2, .bytes = sizeof extensions, .copy = submit};
static HsaTable table = {3, sizeof table, 0, 0, NULL, &extensions, submit, set_thread_time, mishap};

static void start(void) {
  if (register_table("hsa", &table) == 0 || getenv("HSA_TOOLS_LIB") == NULL) return;
  void* tool = dlopen(getenv("HSA_TOOLS_LIB"), RTLD_LAZY);
  if (tool != NULL) ((void (*)(void))dlsym(tool, "OnLoad"))();
}

const HsaTable* fake_hsa_init(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start);
  return &table;
}
