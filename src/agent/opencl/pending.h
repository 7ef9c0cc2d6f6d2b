// Events whose device times are still to be fetched. We ask rather than set callbacks, because a callback
// makes some runtimes wake a thread for every command. Asking happens after waits, now and then while
// enqueuing, on the timer and at exit.
#pragma once

#include "agent/opencl/queues.h"

namespace gpuwhy::agent::opencl {

// Takes over one reference to `event`. False, and the reference stays the caller's, if too many are pending.
bool add_pending(Queue& queue, cl_event event, uint64_t correlation);

enum class Occasion {
  enqueuing,
  after_wait,
  timer,
  last_chance,  // the queue is released, or the program ends
};

void collect_completions(Thread& thread, Queue& queue, Occasion occasion);

// From a call of the program's, whose time it adds to our cost. For all queues if `queue` is null.
void collect_in_call(Queue* queue, Occasion occasion);

void start_collecting();
void finish_collecting();
void forget_pending();

}  // namespace gpuwhy::agent::opencl
