/* directives MODEL [DRIVER FUNCTION]: what a compiler would make of a small program in that model. Each
   uploads 4096 bytes, runs three kernels and downloads 1024 bytes. With a stand-in driver, each of these
   plays the script of that name. The tests find a construct by the word in its comment. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtimes.h"

enum { kUp = 4096, kDown = 1024, kParallel = 0, kKernels = 1, kThreads = 16, kRounds = 200 };

static Submit* play;

static void submit(const char* what) {
  if (play != NULL) play(what);
}

static void* run_task(void* unused) {
  omp_target(1);  // nowait
  return unused;
}

static void openmp(void) {
  omp_start(submit);
  omp_enter_data(kUp);                        // enter
  for (int i = 0; i < 2; ++i) omp_target(0);  // target
  pthread_t helper;
  pthread_create(&helper, NULL, run_task, NULL);
  pthread_join(helper, NULL);
  omp_exit_data(kDown);  // exit
}

static void* run_tasks(void* unused) {
  for (int i = 0; i < kRounds; ++i) run_task(NULL);
  return unused;
}

static void crowd(void) {
  omp_start(submit);
  pthread_t threads[kThreads];
  for (int i = 0; i < kThreads; ++i) pthread_create(&threads[i], NULL, run_tasks, NULL);
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
  if (fork() == 0) run_task(NULL), _exit(0);
  wait(NULL);
}

static void openacc(void) {
  acc_start(submit);
  acc_compute(20, kKernels, kUp);
  for (int i = 0; i < 2; ++i) acc_compute(40, kParallel, 0);
  acc_wait(50);
  acc_update_self(60, kDown);
}

static void kokkos(void) {
  kokkos_initialize(submit, has_trait("amd") ? "HIP" : "Cuda");
  kokkos_view("x", kUp);
  kokkos_deep_copy("x", "Scalar", 1, kUp);
  kokkos_deep_copy("x", "x_mirror", 1, kUp);
  kokkos_parallel_for("fill");
  for (int i = 0; i < 2; ++i) kokkos_parallel_for("axpy");
  kokkos_fence("before output");
  kokkos_deep_copy("x_mirror", "x", 0, kDown);
  printf("%d fences\n", kokkos_fence_count());
}

int main(int count, char** words) {
  if (count > 3) {
    play = (Submit*)dlsym(dlopen(words[2], RTLD_NOW), words[3]);
    if (play == NULL) return 2;
  }
  const char* model = count > 1 ? words[1] : "";
  if (strcmp(model, "openmp") == 0) openmp();
  if (strcmp(model, "routines") == 0) omp_start(submit), omp_routines();
  if (strcmp(model, "crowd") == 0) crowd();
  if (strcmp(model, "openacc") == 0) openacc();
  if (strcmp(model, "kokkos") == 0) kokkos();
  return 0;
}
