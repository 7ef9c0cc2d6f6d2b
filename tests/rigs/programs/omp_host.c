// OpenMP without offload. Then it runs the `main` of each library that it is given.
#include <dlfcn.h>
#include <omp.h>
#include <stdio.h>

int main(int count, char** words) {
#ifdef _OPENMP
  int sum = 0;
#pragma omp parallel for reduction(+ : sum) num_threads(2)
  for (int i = 0; i < 100; ++i) sum += i;
  const int no_tool = omp_control_tool(omp_control_tool_flush, 0, NULL) == omp_control_tool_notool;
  printf("%d %s\n", sum, no_tool ? "no tool" : "a tool");
#endif
  for (int i = 1; i < count; ++i) {
    void* library = dlopen(words[i], RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) return puts(dlerror()), 1;
    ((int (*)(int, char**))dlsym(library, "main"))(0, NULL);
    dlclose(library);
  }
  return 0;
}
