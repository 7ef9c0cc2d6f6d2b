// usage: cuda_launches COUNT. Launches kernels on the stand-in driver, and prints the CPU time of each.
#include <cstdio>
#include <cstdlib>

#include "driver.h"

int main(int argc, char** argv) {
  // As many names, and as long, as a model in PyTorch has.
  constexpr size_t kNames = 200;
  constexpr size_t kNameBytes = 250;
  auto& kernels = *new std::vector<replay::Event>();
  for (size_t index = 0; index < kNames; ++index) {
    kernels.push_back(
        {.kind = "kernel", .stream = 7, .name = std::string(kNameBytes, 'k') + std::to_string(index)});
  }
  replay::Event launch{.name = "cudaLaunchKernel"};
  const auto run = [&](long count) {
    for (long index = 0; index < count; ++index) {
      replay::Event& kernel = kernels[index % kNames];
      kernel.correlation = ++launch.correlation;
      kernel.start = replay::now_ns(CLOCK_REALTIME);
      kernel.end = kernel.start + 100;
      const replay::Event* work[] = {&kernel};
      stand_in::call(launch, work, 0);
    }
  };
  cuInit(0);
  const long count = argc > 1 ? std::atol(argv[1]) : 1;
  run(count / 4);
  const int64_t start = replay::now_ns(CLOCK_PROCESS_CPUTIME_ID);
  run(count);
  std::printf("result %f\n", static_cast<double>(replay::now_ns(CLOCK_PROCESS_CPUTIME_ID) - start) /
                                 static_cast<double>(count));
}
