/* A stand-in for Kokkos 3.7 and later on a GPU, with its rules for finding a tool, its complaints and its
   fences. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "runtimes.h"

typedef struct {
  char name[64];
} Space;

static void* tool;
static bool settings[256] = {true};
static Submit* submit;
static Space device;
static uint32_t execution_space;
static __thread int fence_count;

static void* hook(const char* name) {
  return tool != NULL ? dlsym(tool, name) : NULL;
}

#define CALL(name, parameters, ...)                                    \
  do {                                                                 \
    void* function = hook("kokkosp_" name);                            \
    if (function != NULL) ((void(*) parameters)function)(__VA_ARGS__); \
  } while (0)

void kokkos_initialize(Submit* driver, const char* space) {
  submit = driver;
  snprintf(device.name, sizeof device.name, "%s", space);
  execution_space = (strcmp(space, "Cuda") == 0 ? 2 : 3) << 24 | 1;
  const char* old = getenv("KOKKOS_PROFILE_LIBRARY");
  const char* libraries = getenv("KOKKOS_TOOLS_LIBS");
  if (old != NULL) fputs("KOKKOS_PROFILE_LIBRARY is deprecated\n", stderr);
  if (old != NULL && libraries != NULL && strcmp(old, libraries) != 0) abort();
  if (libraries == NULL) libraries = old;
  submit("start");
  if (libraries == NULL || *libraries == '\0') return;
  char* first = strndup(libraries, strcspn(libraries, ";"));
  tool = dlopen(first, RTLD_NOW | RTLD_GLOBAL);
  if (tool == NULL) fprintf(stderr, "%s\n", dlerror());
  free(first);
  CALL("init_library", (int, uint64_t, uint32_t, void*), 0, 20240906, 0, NULL);
  CALL("request_tool_settings", (uint32_t, bool*), 1, settings);
}

void kokkos_fence(const char* name) {
  uint64_t id = 0;
  CALL("begin_fence", (const char*, uint32_t, uint64_t*), name, execution_space, &id);
  ++fence_count;
  CALL("end_fence", (uint64_t), id);
}

int kokkos_fence_count(void) {
  return fence_count;
}

void kokkos_view(const char* label, size_t bytes) {
  CALL("allocate_data", (Space, const char*, const void*, uint64_t), device, label, NULL, bytes);
}

void kokkos_deep_copy(const char* to, const char* from, int to_device, size_t bytes) {
  const Space host = {"Host"};
  CALL("begin_deep_copy", (Space, const char*, const void*, Space, const char*, const void*, uint64_t),
       to_device ? device : host, to, NULL, to_device ? host : device, from, NULL, bytes);
  if (strcmp(from, "Scalar") != 0) submit(to_device ? "upload" : "download");
  CALL("end_deep_copy", (void), );
}

void kokkos_parallel_for(const char* name) {
  uint64_t id = 0;
  if (settings[0] && hook("kokkosp_begin_parallel_for") != NULL) kokkos_fence("for the tool");
  CALL("begin_parallel_for", (const char*, uint32_t, uint64_t*), name, execution_space, &id);
  submit("kernel");
  if (settings[0] && hook("kokkosp_end_parallel_for") != NULL) kokkos_fence("for the tool");
  CALL("end_parallel_for", (uint64_t), id);
}
