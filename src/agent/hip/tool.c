/* The library that rocprofiler-sdk knows as our tool. The agent cannot be that itself: it is preloaded, and
   rocprofiler-register aborts a process that shows this function but has no SDK. See loading.cpp. */
#include <stddef.h>
#include <stdint.h>

/* Set by the agent. */
void* (*gpuwhy_configure)(uint32_t version, void* client, const void* sdk_code);

void* rocprofiler_configure(uint32_t version, const char* text, uint32_t priority, void* client) {
  (void)text;
  (void)priority;
  return gpuwhy_configure != NULL ? gpuwhy_configure(version, client, __builtin_return_address(0)) : NULL;
}
