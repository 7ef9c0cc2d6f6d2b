/* What compiled directives call in the stand-in runtimes. A runtime calls `driver` where it would call the
   GPU's driver: with "start", "kernel", "upload" or "download". */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef void Submit(const char* what);

static inline int has_trait(const char* trait) {
  const char* traits = getenv("FAKE_RUNTIME");
  return traits != NULL && strstr(traits, trait) != NULL;
}

void omp_start(Submit* driver);
void omp_enter_data(size_t bytes);
void omp_target(int nowait);
// NOLINTNEXTLINE(bugprone-reserved-identifier)
int __tgt_target_kernel(const void* location, int64_t device, int teams, int threads, void* kernel,
                        void* arguments);
void omp_exit_data(size_t bytes);
void omp_routines(void);

/* `at` is the source line. */
void acc_start(Submit* driver);
void acc_compute(int at, int construct, size_t bytes_copied_in);
void acc_update_self(int at, size_t bytes);
void acc_wait(int at);

/* Kokkos 3.7 and later; `space` names the device's memory. */
void kokkos_initialize(Submit* driver, const char* space);
void kokkos_view(const char* label, size_t bytes);
void kokkos_deep_copy(const char* to, const char* from, int to_device, size_t bytes);
void kokkos_parallel_for(const char* name);
void kokkos_fence(const char* name);
int kokkos_fence_count(void);
