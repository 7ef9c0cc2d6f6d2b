#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { kCore = 1, kDomains = 5, kModules = 7, kEntries = 16, kNoTracking = -2 };

typedef void (*Function)(void);

/* A tool stores its hooks through the table, whose entry 0 is null. */
static Function hooks[kModules][kEntries];
static Function* tables[kModules][kEntries + 1];
static pthread_once_t once = PTHREAD_ONCE_INIT;
static int ready;

static int get_module_table(int module, Function*** table, unsigned* size) {
  if (module != kCore && module != kDomains) return 0;
  for (int id = 1; id < kEntries; ++id) tables[module][id] = &hooks[module][id];
  *table = tables[module];
  *size = kEntries;
  return 1;
}

static const void* get_export_table(uint32_t id) {
  static const struct {
    size_t size;
    int (*get_module_table)(int, Function***, unsigned*);
  } callbacks = {sizeof callbacks, get_module_table};
  return id == 1 ? &callbacks : NULL;
}

static void load_tool(void) {
  const char* path = getenv("NVTX_INJECTION64_PATH");
  void* tool = path != NULL ? dlopen(path, RTLD_LAZY) : NULL;
  int (*initialize)(const void* (*)(uint32_t)) =
      tool != NULL ? dlsym(tool, "InitializeInjectionNvtx2") : NULL;
  if (tool != NULL && (initialize == NULL || initialize(get_export_table) == 0)) {
    memset(hooks, 0, sizeof hooks);
    dlclose(tool);
  }
  __atomic_store_n(&ready, 1, __ATOMIC_RELEASE);
}

static Function hook(int module, int id) {
  if (!__atomic_load_n(&ready, __ATOMIC_ACQUIRE)) pthread_once(&once, load_tool);
  return hooks[module][id];
}

#define CALL(self, module, id, without_tool, ...) \
  (hook(module, id) != NULL ? ((__typeof__(&(self)))hooks[module][id])(__VA_ARGS__) : (without_tool))

void nvtxMarkA(const char* message) {
  CALL(nvtxMarkA, kCore, 2, (void)0, message);
}
nvtxRangeId_t nvtxRangeStartA(const char* message) {
  return CALL(nvtxRangeStartA, kCore, 5, 0, message);
}
void nvtxRangeEnd(nvtxRangeId_t id) {
  CALL(nvtxRangeEnd, kCore, 7, (void)0, id);
}
int nvtxRangePushEx(const nvtxEventAttributes_t* attributes) {
  return CALL(nvtxRangePushEx, kCore, 8, kNoTracking, attributes);
}
int nvtxRangePushA(const char* message) {
  return CALL(nvtxRangePushA, kCore, 9, kNoTracking, message);
}
int nvtxRangePushW(const wchar_t* message) {
  return CALL(nvtxRangePushW, kCore, 10, kNoTracking, message);
}
int nvtxRangePop(void) {
  return CALL(nvtxRangePop, kCore, 11, kNoTracking, );
}
nvtxRangeId_t nvtxDomainRangeStartEx(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* attributes) {
  return CALL(nvtxDomainRangeStartEx, kDomains, 2, 0, domain, attributes);
}
void nvtxDomainRangeEnd(nvtxDomainHandle_t domain, nvtxRangeId_t id) {
  CALL(nvtxDomainRangeEnd, kDomains, 3, (void)0, domain, id);
}
int nvtxDomainRangePushEx(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* attributes) {
  return CALL(nvtxDomainRangePushEx, kDomains, 4, kNoTracking, domain, attributes);
}
int nvtxDomainRangePop(nvtxDomainHandle_t domain) {
  return CALL(nvtxDomainRangePop, kDomains, 5, kNoTracking, domain);
}
nvtxStringHandle_t nvtxDomainRegisterStringA(nvtxDomainHandle_t domain, const char* text) {
  return CALL(nvtxDomainRegisterStringA, kDomains, 10, NULL, domain, text);
}
nvtxDomainHandle_t nvtxDomainCreateA(const char* name) {
  return CALL(nvtxDomainCreateA, kDomains, 12, NULL, name);
}
