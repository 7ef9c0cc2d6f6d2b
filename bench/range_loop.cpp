// range_loop nvtx|floor COUNT: prints the nanoseconds for one NVTX range, or for two cycle-counter reads.
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "wire/ticks.h"

using gpuwhy::wire::clock_ns;
using gpuwhy::wire::read_ticks;

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const long count = std::strtol(argv[2], nullptr, 10);
  // A tool attaches on the first call, which is start-up and not the cost of a range.
  nvtxMarkA("begin");
  const int64_t start = clock_ns(CLOCK_MONOTONIC);
  if (std::string_view(argv[1]) == "floor") {
    [[maybe_unused]] volatile uint64_t ticks = 0;
    for (long i = 0; i < count; ++i) {
      ticks = read_ticks(true);
      ticks = read_ticks(true);
    }
  } else {
    for (long i = 0; i < count; ++i) {
      nvtxRangePushA("iteration");
      nvtxRangePop();
    }
  }
  std::printf("result %.2f\n",
              static_cast<double>(clock_ns(CLOCK_MONOTONIC) - start) / static_cast<double>(count));
}
