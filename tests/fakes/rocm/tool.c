/* Someone else's profiler, which says when it is started. Linked with the SDK, it behaves as PyTorch's does.
 */
#include <stdint.h>
#include <stdio.h>

static int initialize(void* finalize, void* data) {
  (void)finalize, (void)data;
  puts("other tool: started by the SDK");
  fflush(stdout);
  return 0;
}

void* rocprofiler_configure(uint32_t version, const char* text, uint32_t priority, void* client) {
  static struct {
    size_t size;
    int (*initialize)(void*, void*);
    void *finalize, *data;
  } result = {sizeof result, initialize};
  (void)version, (void)text, (void)priority, (void)client;
  return &result;
}

void OnLoad(void) {
  puts("other tool: started by HSA");
  fflush(stdout);
}

#ifdef LINKED_WITH_SDK
int rocprofiler_is_initialized(int* status);
int rocprofiler_force_configure(void* (*configure)(uint32_t, const char*, uint32_t, void*));

int force_configure(void) {
  return rocprofiler_force_configure(rocprofiler_configure);
}

int ensure_registered(void) {
  int status = 0;
  rocprofiler_is_initialized(&status);
  return status == 0 ? force_configure() : 0;
}
#endif
