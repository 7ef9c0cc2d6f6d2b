/* How the stand-ins for ROCm's libraries meet. As in ROCm, each hands a table of functions to
   rocprofiler-register, and the SDK puts its own in their place; but only HSA's is partly as AMD's. */
#ifndef FAKE_ROCM_TABLES_H
#define FAKE_ROCM_TABLES_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The table of HIP, RCCL and ROCTx: all their calls go through one entry. */
typedef struct {
  uint64_t (*call)(const char* name, const void* arguments, size_t bytes, uint64_t (*body)(const void*),
                   const void* data);
} ApiTable;

static inline uint64_t untraced_call(const char* name, const void* arguments, size_t bytes,
                                     uint64_t (*body)(const void*), const void* data) {
  (void)name, (void)arguments, (void)bytes;
  return body(data);
}

enum { kHost = -1, kNever = -1 };

typedef struct {
  int64_t start, end; /* on the GPU; the end may be kNever */
  int unseen;         /* enqueued before tracing began */
  const char* kernel; /* its symbol; null for a copy by DMA */
  int gpu, from, to;
  uint64_t queue, bytes;
  uint32_t grid[3], workgroup[3], registers, lds_bytes;
} Packet;

/* The part of HSA's table that has AMD's extensions, as far as hsa_amd_memory_async_copy. */
typedef struct {
  uint32_t major, bytes, step, reserved;
  void* others[15];
  void (*copy)(const Packet* packet);
} HsaExtensions;

typedef struct {
  uint32_t major, bytes, step, reserved;
  void* core;
  HsaExtensions* extensions;
  void (*submit)(const Packet* packet);
  void (*set_thread_time)(int64_t ns); /* what the SDK's clock reads on this thread; 0 for the real time */
  void (*mishap)(const char* what, const Packet* packet);
} HsaTable;

const HsaTable* fake_hsa_init(void);

int rocprofiler_register_library_api_table(const char* name, uint32_t (*import)(void), uint32_t version,
                                           void** tables, uint64_t count, uint64_t* id);

static inline int register_table(const char* name, void* table) {
  uint64_t id = 0;
  return rocprofiler_register_library_api_table(name, NULL, 60200, &table, 1, &id);
}

#ifdef __cplusplus
}
#endif

#endif
