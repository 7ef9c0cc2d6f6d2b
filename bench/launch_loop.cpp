// launch_loop plain|profiled BATCH: launches empty kernels and waits after each BATCH of them. Prints the
// nanoseconds for one launch, waits included.
// "profiled" turns profiling on and takes an event for each launch, which is the least that a tracer must do.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "opencl.h"
#include "wire/ticks.h"

using gpuwhy::wire::clock_ns;

namespace {

constexpr int kRounds = 21;
constexpr long kLaunchesPerRound = 2000;

double median_per_launch(std::vector<int64_t> rounds) {
  std::sort(rounds.begin(), rounds.end());
  return static_cast<double>(rounds[rounds.size() / 2]) / kLaunchesPerRound;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const bool profiled = std::string(argv[1]) == "profiled";
  const long batch = std::max(std::strtol(argv[2], nullptr, 10), 1L);
  const Device device = pick_device();
  cl_int status = CL_SUCCESS;
  cl_context context = clCreateContext(nullptr, 1, &device.id, nullptr, nullptr, &status);
  check(status, "clCreateContext");
  cl_command_queue queue =
      clCreateCommandQueue(context, device.id, profiled ? CL_QUEUE_PROFILING_ENABLE : 0, &status);
  check(status, "clCreateCommandQueue");
  cl_kernel kernel = build_kernel(context, device, "kernel void empty() {}", "empty");

  std::vector<int64_t> wall;

  for (int round = 0; round < kRounds; ++round) {
    const int64_t wall_start = clock_ns(CLOCK_MONOTONIC);

    for (long launch = 1; launch <= kLaunchesPerRound; ++launch) {
      const size_t one = 1;
      cl_event event = nullptr;
      check(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &one, &one, 0, nullptr,
                                   profiled ? &event : nullptr),
            "clEnqueueNDRangeKernel");
      if (profiled) clReleaseEvent(event);
      if (launch % batch == 0) check(clFinish(queue), "clFinish");
    }
    wall.push_back(clock_ns(CLOCK_MONOTONIC) - wall_start);
  }
  std::printf("result %.0f\n", median_per_launch(wall));
}
