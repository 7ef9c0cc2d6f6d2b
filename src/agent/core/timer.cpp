#include "agent/core/timer.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <csignal>

#include "agent/core/process.h"
#include "wire/drain.h"

namespace gpuwhy::agent {
namespace {

constexpr int64_t kPeriodNs = 100'000'000;

struct Timer {
  void (*tasks[kTimerTaskCount])();
  uint32_t doorbell;
  uint32_t lock;
  bool started;
};
Timer timer{};

void* run(void* /*unused*/) {
  prctl(PR_SET_NAME, "gpuwhy");
  for (;;) {
    const uint32_t seen = wire::load(timer.doorbell);
    for (const auto& task : timer.tasks) {
      if (const auto function = wire::load(task)) function();
    }
    const int64_t now = wire::clock_ns(CLOCK_BOOTTIME);
    const bool keeps_window = wire::load(timer.tasks[kWriteOwnFile]) != nullptr;
    const int64_t deadline = keeps_window ? wire::apply_window(*process.segment.header, now) : INT64_MAX;
    wire::wait_for_ring(timer.doorbell, seen, std::min(kPeriodNs, deadline - now));
  }
}

}  // namespace

bool run_on_timer(TimerTask task, void (*function)()) {
  const Locked locked(timer.lock);
  wire::store(timer.tasks[task], function);
  if (timer.started) return true;
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  timer.started = pthread_create(&thread, nullptr, run, nullptr) == 0;
  sigprocmask(SIG_SETMASK, &before, nullptr);
  if (timer.started) pthread_detach(thread);
  return timer.started;
}

uint32_t& timer_doorbell() {
  return timer.doorbell;
}

void forget_timer() {
  timer = {};
}

}  // namespace gpuwhy::agent
