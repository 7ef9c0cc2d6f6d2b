/* A stand-in for NVIDIA's OpenACC runtime, after chapter 5 of the OpenACC specification. Unlike GCC's, it
   tells source lines, launches, copies and waits, and a compute construct's data moves outside of it.
   FAKE_RUNTIME chooses among:
     host   it runs on the host, as -acc=multicore does
     wide   its device type has 64 bits, as Cray's has
     amd    it does not use CUDA */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

#include "runtimes.h"

enum { kAlloc = 8, kEnterData = 10, kExitData = 12, kUpdate = 14, kCompute = 16 };
enum { kLaunch = 18, kUpload = 20, kDownload = 22, kWait = 24, kEvents = 26 };
enum { kUpdateConstruct = 12, kWaitConstruct = 14 };
enum { kHost = 2, kNvidia = 4, kMostTools = 4 };

#define PROF_INFO(Device)                                 \
  struct {                                                \
    int event, valid_bytes, version;                      \
    Device device_type;                                   \
    int device, thread;                                   \
    int64_t async, queue;                                 \
    const char *file, *function;                          \
    int line, end_line, function_line, function_end_line; \
  }

typedef struct {
  int event, valid_bytes, parent, implicit;
  void* tool_info;
  const char* name;
  size_t bytes_or_gangs, more[2];
} EventInfo;

typedef struct {
  int api, valid_bytes, device_type, vendor;
  void* handles[3];
} ApiInfo;

typedef void Callback(void* info, EventInfo* event, ApiInfo* api);
typedef void Register(int event, Callback* callback, int how);

static Callback* callbacks[kEvents][kMostTools];
static Submit* submit;
static __thread int line, parent;

static void add(int event, Callback* callback, int how) {
  if (event < 0 || event >= kEvents || how != 0) abort();
  int place = 0;
  while (callbacks[event][place] != NULL) ++place;
  callbacks[event][place] = callback;
}

void acc_start(Submit* driver) {
  submit = driver;
  const char* libraries = getenv("ACC_PROFLIB");
  char* list = strdup(libraries != NULL ? libraries : "");
  for (const char* path = strtok(list, ";"); path != NULL; path = strtok(NULL, ";")) {
    void* library = dlopen(path, RTLD_NOW);
    void* start = library != NULL ? dlsym(library, "acc_register_library") : NULL;
    if (start == NULL) fprintf(stderr, "%s\n", dlerror());
    if (start != NULL) ((void (*)(Register*, Register*, void*))start)(add, NULL, NULL);
  }
  free(list);
  submit("start");
}

static void fire(int event, size_t bytes) {
  const int device = has_trait("host") ? kHost : kNvidia;
  const char* file = "/home/user/src/solver.f90";
  PROF_INFO(int)
  usual = {event, sizeof usual, 201711, device, 0, 0, -1, 1, file, "solve", line, line + 5, 1, 99};
  PROF_INFO(int64_t)
  wide = {event, sizeof wide, 201711, device, 0, 0, -1, 1, file, "solve", line, line + 5, 1, 99};
  EventInfo details = {event, sizeof details, parent, 0, NULL, event / 2 == kLaunch / 2 ? "solve_gpu" : NULL,
                       bytes};
  ApiInfo api = {has_trait("host") || has_trait("amd") ? 0 : 1, sizeof api, device};
  for (int tool = 0; callbacks[event][tool] != NULL; ++tool) {
    callbacks[event][tool](has_trait("wide") ? (void*)&wide : &usual, &details, &api);
  }
}

static void around(int event, size_t bytes, const char* work) {
  if (work != NULL && has_trait("host")) return;
  fire(event, bytes);
  if (work != NULL) submit(work);
  fire(event + 1, bytes);
}

static void copy_in(size_t bytes) {
  fire(kEnterData, 0);
  if (!has_trait("host")) fire(kAlloc, bytes);
  around(kUpload, bytes, "upload");
  around(kWait, 0, NULL);
  fire(kEnterData + 1, 0);
}

void acc_compute(int at, int construct, size_t bytes_copied_in) {
  line = at, parent = construct;
  if (bytes_copied_in > 0) copy_in(bytes_copied_in);
  fire(kCompute, 0);
  ++line;
  around(kLaunch, 128, "kernel");
  around(kWait, 0, NULL);
  --line;
  fire(kCompute + 1, 0);
  if (bytes_copied_in > 0) around(kExitData, 0, NULL);
}

void acc_update_self(int at, size_t bytes) {
  line = at, parent = kUpdateConstruct;
  fire(kUpdate, 0);
  around(kDownload, bytes, "download");
  around(kWait, 0, NULL);
  fire(kUpdate + 1, 0);
}

void acc_wait(int at) {
  line = at, parent = kWaitConstruct;
  around(kWait, 0, NULL);
}
