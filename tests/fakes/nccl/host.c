/* A program with neither MPI nor NCCL, which says whether it finds them. It then loads the modules that it is
   given, with RTLD_GLOBAL after a "+", and runs each. */
#include <dlfcn.h>
#include <stdio.h>

__attribute__((weak)) int MPI_Init(int*, char***);
__attribute__((weak)) int PMPI_Barrier(int);
__attribute__((weak)) int ncclGroupEnd(void);

int (*volatile barrier)(int) = PMPI_Barrier;

int main(int argc, char** argv) {
  printf("weak %d %d %d\n", MPI_Init != NULL, barrier != NULL, ncclGroupEnd != NULL);
  printf("dlsym %d %d %d\n", dlsym(RTLD_DEFAULT, "MPI_Init") != NULL,
         dlsym(dlopen(NULL, RTLD_NOW), "PMPI_Send") != NULL, dlsym(RTLD_NEXT, "ncclAllReduce") != NULL);
  void (*jobs[8])(void) = {NULL};
  for (int i = 1; i < argc && i < 8; ++i) {
    const int global = argv[i][0] == '+';
    void* module = dlopen(argv[i] + global, RTLD_NOW | (global ? RTLD_GLOBAL : RTLD_LOCAL));
    if (module == NULL) return puts(dlerror()), 1;
    jobs[i] = (void (*)(void))dlsym(module, "run");
  }
  for (int i = 1; i < argc && i < 8; ++i) jobs[i]();
  return 0;
}
