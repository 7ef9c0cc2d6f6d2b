#include "agent/opencl/pending.h"

#include <cstdlib>

#include "agent/core/timer.h"

namespace gpuwhy::agent::opencl {
namespace {

constexpr uint32_t kMostPending = 1 << 17;

struct Pending {
  cl_event event;
  uint64_t correlation : 46;
  uint64_t next : 18;
};

Pending nodes[kMostPending + 1];  // the first is unused, so that 0 can end a list

// The lock guards the pool and each queue's `enqueued`. It is never held across a call into the runtime,
// which may be running a callback that enqueues.
struct Pool {
  uint32_t lock;
  uint32_t used;
  PendingList free;
  uint32_t timer_busy;
  uint32_t exiting;
  bool collecting;
};
Pool pool{};

void append(PendingList& list, PendingList more) {
  if (more.first == 0) return;
  if (list.first == 0) {
    list.first = more.first;
  } else {
    nodes[list.last].next = more.first;
  }
  list.last = more.last;
}

PendingList take_first(PendingList& list) {
  const uint32_t index = list.first;
  list.first = nodes[index].next;
  nodes[index].next = 0;
  return {index, index};
}

// False while the command is still to finish. A runtime gives times only for a complete command, so the
// state, which costs a lock, is asked for only when it gives none.
bool record_if_complete(Thread& thread, const Pending& pending) {
  wire::Completion record{.correlation = pending.correlation};
  const auto ask = [&](cl_profiling_info what, uint64_t& ns) {
    return next.clGetEventProfilingInfo(pending.event, what, sizeof ns, &ns, nullptr) == CL_SUCCESS &&
           ns != 0;
  };
  const auto ask_times = [&] {
    return ask(CL_PROFILING_COMMAND_END, record.end) && ask(CL_PROFILING_COMMAND_START, record.start) &&
           ask(CL_PROFILING_COMMAND_QUEUED, record.queued);
  };
  wire::Outcome outcome = wire::kTimed;
  if (!ask_times()) {
    cl_int state = CL_INVALID_EVENT;
    next.clGetEventInfo(pending.event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr);
    if (state > CL_COMPLETE) return false;
    if (state < CL_COMPLETE) outcome = wire::kFailed;
    if (state == CL_COMPLETE && !ask_times()) outcome = wire::kUntimed;
  }
  record.head = wire::Head::of(wire::RecordType::completion, wire::kNoName, outcome);
  write(thread, record);
  return true;
}

// Just after a wait, the runtime's own thread may still hold the newest event's lock, and the device is idle
// for as long as we stand behind it. So each event is released one turn late.
void release_late(Queue& queue, cl_event event) {
  cl_event older = queue.unreleased;
  wire::store(queue.unreleased, event);
  if (older != nullptr) next.clReleaseEvent(older);
}

void collect_all(Thread& thread, Release release) {
  for (Queue& queue : all_queues()) collect_completions(thread, queue, release);
}

void collect_on_timer() {
  const Locked locked(pool.timer_busy);
  if (wire::load(pool.exiting) != 0) return;
  if (Thread* thread = thread_for(wire::kOpenCl)) collect_all(*thread, Release::all);
}

// The runtime may come apart in the exit handlers that follow ours, so we must be out of it by then.
void collect_at_exit() {
  constexpr int64_t kPatienceNs = wire::kNsPerSecond;
  if (!pool.collecting) return;
  wire::store(pool.exiting, 1);
  const int64_t deadline = wire::clock_ns(CLOCK_BOOTTIME) + kPatienceNs;
  while (!wire::replace(pool.timer_busy, 0U, 1U)) {
    if (wire::clock_ns(CLOCK_BOOTTIME) > deadline) return;
    sched_yield();
  }
  collect_after_wait(nullptr, Release::all);
  wire::store(pool.timer_busy, 0);
}

}  // namespace

bool add_pending(Queue& queue, cl_event event, uint64_t correlation) {
  const Locked locked(pool.lock);
  if (pool.free.first == 0 && pool.used == kMostPending) return false;
  const uint32_t index = pool.free.first != 0 ? take_first(pool.free).first : ++pool.used;
  nodes[index] = {event, correlation, 0};
  append(queue.enqueued, {index, index});
  wire::add(queue.in_flight, 1);
  return true;
}

void collect_completions(Thread& thread, Queue& queue, Release release) {
  if (wire::load(queue.in_flight) == 0 && wire::load(queue.unreleased) == nullptr) return;
  if (!wire::replace(queue.collecting, 0U, 1U)) return;
  {
    const Locked locked(pool.lock);
    append(queue.asked, queue.enqueued);
    queue.enqueued = {};
  }
  PendingList done{};
  PendingList unfinished{};
  uint32_t done_count = 0;
  while (queue.asked.first != 0) {
    const bool complete = record_if_complete(thread, nodes[queue.asked.first]);
    if (complete) release_late(queue, nodes[queue.asked.first].event);
    append(complete ? done : unfinished, take_first(queue.asked));
    done_count += complete ? 1 : 0;
    if (!complete && queue.in_order) break;
  }
  if (release == Release::all) release_late(queue, nullptr);
  append(unfinished, queue.asked);
  queue.asked = unfinished;
  if (done_count > 0) {
    const Locked locked(pool.lock);
    append(done, pool.free);
    pool.free = done;
    wire::add(queue.in_flight, -done_count);
  }
  wire::store(queue.collecting, 0);
}

void collect_after_wait(Queue* queue, Release release) {
  Thread* thread = thread_for(wire::kOpenCl);
  if (thread == nullptr) return;
  const uint64_t start = ticks();
  queue != nullptr ? collect_completions(*thread, *queue, release) : collect_all(*thread, release);
  wire::store(thread->slot->own_ticks, thread->slot->own_ticks + (ticks() - start));
}

void start_collecting() {
  if (pool.collecting) return;
  pool.collecting = true;
  // Registered now that the runtime is up, so that it runs before the runtime's own handlers.
  atexit(collect_at_exit);
  run_on_timer(kCollectCompletions, collect_on_timer);
}

void forget_pending() {
  pool = {};
}

}  // namespace gpuwhy::agent::opencl
