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

enum Phase : uint32_t { kNotStarted, kCollecting, kFinishing, kFinished };

// The lock guards the pool and each queue's `enqueued`. It is never held across a call into the runtime,
// which may be running a callback that enqueues.
struct Pool {
  uint32_t lock;
  uint32_t used;
  PendingList free;
  Phase phase;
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

// The program has not waited for anything, and another occasion will come soon.
bool is_in_passing(Occasion occasion) {
  return occasion == Occasion::enqueuing || occasion == Occasion::timer;
}

// False while the command is still to finish. A runtime gives times only for a complete command, so the
// state is needed only to find failures. On AMD, asking for it flushes the queue, so we do that only where
// the program has flushed it anyway.
bool record_if_complete(Thread& thread, const Pending& pending, Occasion occasion) {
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
    if (is_in_passing(occasion)) return false;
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

// The program may be killed right after a wait, so then it is worth waiting for another collector to finish;
// but not for long, as that may be this very thread, further up its stack.
bool take_turn(Queue& queue, Occasion occasion) {
  constexpr int64_t kPatienceNs = 20'000'000;
  if (wire::replace(queue.collecting, 0U, 1U)) return true;
  if (is_in_passing(occasion)) return false;
  const int64_t deadline = wire::clock_ns(CLOCK_BOOTTIME) + kPatienceNs;
  while (wire::clock_ns(CLOCK_BOOTTIME) < deadline) {
    sched_yield();
    if (wire::replace(queue.collecting, 0U, 1U)) return true;
  }
  return false;
}

void collect_all(Thread& thread, Occasion occasion) {
  for (Queue& queue : all_queues()) collect_completions(thread, queue, occasion);
}

void collect_on_timer() {
  const Phase phase = wire::load(pool.phase);
  if (phase == kFinished) return;
  if (Thread* thread = thread_for(wire::kOpenCl)) {
    collect_all(*thread, phase == kFinishing ? Occasion::last_chance : Occasion::timer);
  }
  if (phase == kFinishing) wire::store(pool.phase, kFinished);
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

void collect_completions(Thread& thread, Queue& queue, Occasion occasion) {
  if (wire::load(queue.in_flight) == 0 && wire::load(queue.unreleased) == nullptr) return;
  if (!take_turn(queue, occasion)) return;
  {
    const Locked locked(pool.lock);
    append(queue.asked, queue.enqueued);
    queue.enqueued = {};
  }
  PendingList done{};
  PendingList unfinished{};
  uint32_t done_count = 0;
  while (queue.asked.first != 0) {
    const bool complete = record_if_complete(thread, nodes[queue.asked.first], occasion);
    if (complete) release_late(queue, nodes[queue.asked.first].event);
    append(complete ? done : unfinished, take_first(queue.asked));
    done_count += complete ? 1 : 0;
    if (!complete && queue.in_order) break;
  }
  if (occasion == Occasion::timer || occasion == Occasion::last_chance) release_late(queue, nullptr);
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

void collect_in_call(Queue* queue, Occasion occasion) {
  Thread* thread = thread_for(wire::kOpenCl);
  if (thread == nullptr) return;
  const uint64_t start = ticks();
  queue != nullptr ? collect_completions(*thread, *queue, occasion) : collect_all(*thread, occasion);
  wire::store(thread->slot->own_ticks, thread->slot->own_ticks + (ticks() - start));
}

void start_collecting() {
  if (!wire::replace(pool.phase, kNotStarted, kCollecting)) return;
  // Registered now that the runtime is up, so that it runs before the runtime's own handlers.
  atexit(finish_collecting);
  run_on_timer(kCollectCompletions, collect_on_timer);
}

// The runtime may come apart after this, so we must be out of it by then.
void finish_collecting() {
  constexpr int64_t kPatienceNs = wire::kNsPerSecond;
  if (is_attached() && wire::replace(pool.phase, kCollecting, kFinishing))
    run_now_on_timer(kCollectCompletions, kPatienceNs);
}

void forget_pending() {
  pool = {};
}

}  // namespace gpuwhy::agent::opencl
