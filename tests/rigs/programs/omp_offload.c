// OpenMP offload with known counts and bytes. The tests find each construct by the word in its comment.
#include <omp.h>
#include <stdio.h>
#include <string.h>

enum { kCount = 1 << 16, kSteps = 20, kTasks = 8 };
static float x[kCount], y[kCount];

static void saxpy(float a) {
#pragma omp target teams distribute parallel for  // saxpy
  for (int i = 0; i < kCount; ++i) y[i] += a * x[i];
}

static double steps(void) {
  for (int i = 0; i < kCount; ++i) x[i] = i % 7;
#pragma omp target enter data map(to : x, y)  // enter
  for (int step = 0; step < kSteps; ++step) saxpy(0.5f);
#pragma omp target update from(y [0:100])                   // update
#pragma omp target exit data map(from : y) map(delete : x)  // exit
  double sum = 0;
  for (int i = 0; i < kCount; ++i) sum += y[i];
  return sum;
}

static double tasks(void) {
  double results[kTasks];
  for (int task = 0; task < kTasks; ++task) {
#pragma omp target nowait map(from : results [task:1]) device(task % 2)  // nowait
    results[task] = task;
  }
#pragma omp taskwait
  double sum = 0;
  for (int task = 0; task < kTasks; ++task) sum += results[task];
  return sum;
}

static double routines(void) {
  const int host = omp_get_initial_device();
  double values[125] = {42};
  void* first = omp_target_alloc(sizeof values, 0);
  void* second = omp_target_alloc(sizeof values, 0);
  omp_target_memcpy(first, values, sizeof values, 0, 0, 0, host);
  omp_target_memcpy(second, first, 16, 0, 0, 0, 0);
  omp_target_memcpy(values + 1, second, 8, 0, 0, host, 0);
  omp_target_free(first, 0);
  omp_target_free(second, 0);
  return values[1];
}

int main(int count, char** words) {
  const char* which = count > 1 ? words[1] : "";
  printf("%.1f\n", strcmp(which, "tasks") == 0      ? tasks()
                   : strcmp(which, "routines") == 0 ? routines()
                                                    : steps());
  return fflush(stdout);
}
