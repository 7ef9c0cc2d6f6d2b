// launch_loop plain|profiled|paired BATCH: launches 42,000 empty kernels, and waits after each BATCH of them.
// Prints the median over rounds of the nanoseconds for one launch, waits included.
//   profiled  turns profiling on and takes an event for each launch: the least that a tracer must do
//   paired    under gpuwhy, alternates plain rounds with profiled ones that are not recorded, and also prints
//             the median difference between neighbouring rounds
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <gpuwhy/gpuwhy.hpp>
#include <vector>

#include "opencl.h"
#include "wire/ticks.h"

using gpuwhy::wire::clock_ns;

namespace {

constexpr long kLaunches = 42'000;
constexpr long kShortestRound = 200;

int64_t median(std::vector<int64_t> values) {
  std::sort(values.begin(), values.end());
  return values.empty() ? 0 : values[values.size() / 2];
}

int64_t time_round(cl_command_queue queue, cl_kernel kernel, long launches, long batch, bool with_events) {
  const size_t one = 1;
  const int64_t start = clock_ns(CLOCK_MONOTONIC);
  for (long launch = 1; launch <= launches; ++launch) {
    cl_event event = nullptr;
    check(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &one, &one, 0, nullptr,
                                 with_events ? &event : nullptr),
          "clEnqueueNDRangeKernel");
    if (with_events) clReleaseEvent(event);
    if (launch % batch == 0) check(clFinish(queue), "clFinish");
  }
  return (clock_ns(CLOCK_MONOTONIC) - start) / launches;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string mode = argv[1];
  const long batch = std::max(std::strtol(argv[2], nullptr, 10), 1L);
  const Device device = pick_device();
  cl_int status = CL_SUCCESS;
  cl_context context = clCreateContext(nullptr, 1, &device.id, nullptr, nullptr, &status);
  check(status, "clCreateContext");
  cl_command_queue queue =
      clCreateCommandQueue(context, device.id, mode == "plain" ? 0 : CL_QUEUE_PROFILING_ENABLE, &status);
  check(status, "clCreateCommandQueue");
  cl_kernel kernel = build_kernel(context, device, "kernel void empty() {}", "empty");

  const long round = std::max(batch, kShortestRound);
  std::vector<int64_t> measured;
  std::vector<int64_t> differences;
  for (long done = 0; done < kLaunches; done += round) {
    measured.push_back(time_round(queue, kernel, round, batch, mode == "profiled"));
    if (mode != "paired") continue;
    gpuwhy::stop();
    differences.push_back(measured.back() - time_round(queue, kernel, round, batch, true));
    gpuwhy::start();
  }
  std::printf("result %ld %ld\n", median(measured), median(differences));
}
