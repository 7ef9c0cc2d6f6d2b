// OpenACC with known counts. The tests find each construct by the word in its comment.
#include <stdio.h>

enum { kCount = 1000, kSteps = 20 };
static float x[kCount], y[kCount];

__attribute__((noinline)) static void saxpy(float a) {
#pragma acc parallel loop async(1) present(x, y)  // saxpy
  for (int i = 0; i < kCount; ++i) y[i] += a * x[i];
}

__attribute__((noinline)) static void halve(void) {
#pragma acc kernels async(1) present(y)  // halve
  for (int i = 0; i < kCount; ++i) y[i] /= 2;
}

// On the host, code under a compute construct may meet further ones.
__attribute__((noinline)) static void refresh(void) {
#pragma acc update device(x)
  saxpy(1);
}

int main(int count, char** words) {
  for (int i = 0; i < kCount; ++i) x[i] = i % 7;
#pragma acc enter data copyin(x, y)  // enter
  for (int step = 0; step < kSteps; ++step) {
    saxpy(0.5f);
    if (step % 4 == 0) halve();
  }
#pragma acc wait
#pragma acc update self(y)  // update
  if (count > 1) {
    void (*volatile unseen)(void) = refresh;
#pragma acc serial  // nested
    unseen();
  }
#pragma acc exit data copyout(y) delete (x)  // exit
  double sum = 0;
  for (int i = 0; i < kCount; ++i) sum += y[i];
  printf("%.6f\n", sum);
  return fflush(stdout);
}
