#include "agent/mpi/polling.h"

#include "agent/core/names.h"
#include "agent/core/notices.h"

namespace gpuwhy::agent::mpi {

__thread Polling polling;

namespace {

// A longer pause is the program's own work.
constexpr uint64_t kLongestPauseUs = 10;
// So that a program that is killed as it spins has little unwritten.
constexpr uint64_t kLongestRecordUs = 10'000;

uint64_t ticks_per_us() {
  static uint64_t known = 0;
  if (wire::load(known) == 0) [[unlikely]] {
    const wire::ClockPair then = process.facts().attached;
    const wire::ClockPair now = wire::read_clock_pair(process.use_counter);
    const uint64_t us = std::max<int64_t>((now.ns - then.ns) / 1000, 1);
    wire::store(known, std::max<uint64_t>((now.ticks - then.ticks) / us, 1));
  }
  return wire::load(known);
}

}  // namespace

void add_empty_poll(Thread& thread, uint64_t start, uint64_t end) {
  const uint64_t us = ticks_per_us();
  if (start - polling.end > kLongestPauseUs * us || start - polling.start > kLongestRecordUs * us ||
      thread.cursor != polling.cursor) {
    end_polling();
  }
  polling = {polling.polls + 1, polling.polls == 0 ? start : polling.start, end, thread.cursor};
}

void write_polling() {
  if (Thread* thread = thread_for(wire::kMpi)) {
    const auto head = wire::Head::of(wire::RecordType::exchange, intern_essential(*thread, "MPI polling"));
    write(*thread,
          wire::Exchange{
              .head = head, .start = polling.start, .end = polling.end, .kind = wire::CallKind::communicate});
    tally(*thread, wire::Tallied::named, static_cast<int64_t>(polling.polls), "MPI polls that found nothing");
  }
  polling.polls = 0;
}

}  // namespace gpuwhy::agent::mpi
