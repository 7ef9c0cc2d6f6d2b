/* A stand-in for rocprofiler-register, with its rules for finding tools and the SDK, and its abort. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tables.h"

enum { kSuccess, kNoTools };
typedef int SetTable(const char* name, uint64_t version, uint64_t instance, void** tables, uint64_t count);

static const char* variable(const char* name, const char* otherwise) {
  const char* value = getenv(name);
  return value != NULL && *value != '\0' ? value : otherwise;
}

static SetTable* load_sdk(void) {
  static void* sdk;
  if (sdk == NULL) {
    void* visible = dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table");
    if (visible != NULL) return (SetTable*)visible;
    const char* name = variable("ROCPROFILER_REGISTER_LIBRARY", "librocprofiler-sdk.so");
    sdk = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (sdk == NULL) sdk = dlopen(name, RTLD_LAZY | RTLD_GLOBAL);
  }
  SetTable* entry = sdk != NULL ? (SetTable*)dlsym(sdk, "rocprofiler_set_api_table") : NULL;
  if (entry == NULL) {
    fputs("rocprofiler_set_api_table not found\n", stderr);
    abort();
  }
  return entry;
}

int rocprofiler_register_library_api_table(const char* name, uint32_t (*import)(void), uint32_t version,
                                           void** tables, uint64_t count, uint64_t* id) {
  (void)import;
  if (strcmp(variable("ROCPROFILER_REGISTER_ENABLED", "1"), "0") == 0) return kNoTools;
  const int named = variable("ROCP_TOOL_LIBRARIES", variable("ROCPROFILER_REGISTER_LIBRARY", NULL)) != NULL;
  const int forced = strcmp(variable("ROCPROFILER_REGISTER_FORCE_LOAD", named ? "1" : "0"), "0") != 0;
  if (!forced && dlsym(RTLD_DEFAULT, "rocprofiler_configure") == NULL) return kNoTools;
  *id = 1;
  load_sdk()(name, version, 0, tables, count);
  return kSuccess;
}
