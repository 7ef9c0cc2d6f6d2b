#include "agent/core/calibration.h"

#include "agent/core/ranges.h"

namespace gpuwhy::agent {
namespace {

// No program uses this name, which matters because it is stored before --region applies.
constexpr const char* kName =
    "\x01"
    "calibration";
constexpr int kRounds = 5;
constexpr int kRangesPerRound = 128;

// Out of line, like the hooks that they stand for.
__attribute__((noinline)) void push(Thread& thread, const char* name) {
  push_range(thread, kRegionApiStack, name);
}

__attribute__((noinline)) void pop(Thread& thread) {
  pop_range(thread, kRegionApiStack);
}

}  // namespace

uint64_t calibrate_event_cost_ps() {
  // The first slot and chunk are borrowed. No chain leads to the chunk, so nothing here is ever read.
  Thread thread{};
  thread.slot = process.segment.slots;
  thread.chunk = process.segment.chunks;
  thread.limit = thread.chunk->records + sizeof thread.chunk->records;
  int64_t round_ns[kRounds];
  for (int64_t& ns : round_ns) {
    thread.cursor = thread.chunk->records;
    const int64_t start = wire::clock_ns(CLOCK_BOOTTIME);
    for (int i = 0; i < kRangesPerRound; ++i) {
      push(thread, kName);
      pop(thread);
    }
    ns = wire::clock_ns(CLOCK_BOOTTIME) - start;
  }
  // The median leaves out the first round's page faults and any interrupt.
  std::sort(round_ns, round_ns + kRounds);
  return std::max<int64_t>(round_ns[kRounds / 2] * 1000 / kRangesPerRound, 1);
}

}  // namespace gpuwhy::agent
