#include "agent/core/timer.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/stat.h>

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

// A program whose main thread called pthread_exit ends with its last thread, and that must not be ours.
// This opens no descriptor, as that would change the numbers that the program gets.
bool is_last_thread() {
  constexpr int kDotsMainAndOurs = 4;
  char unused = 0;
  struct stat tasks {};
  return readlink("/proc/self/exe", &unused, 1) < 0 &&
         syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) == 0 &&
         tasks.st_nlink == kDotsMainAndOurs;
}

void* run(void* /*unused*/) {
  prctl(PR_SET_NAME, "gpuwhy");
  while (!is_last_thread()) {
    const uint32_t seen = wire::load(timer.doorbell);
    for (const auto& task : timer.tasks) {
      if (const auto function = wire::load(task)) function();
    }
    const int64_t now = wire::clock_ns(CLOCK_BOOTTIME);
    const bool keeps_window = wire::load(timer.tasks[kWriteOwnFile]) != nullptr;
    const int64_t deadline = keeps_window ? wire::apply_window(*process.segment.header, now) : INT64_MAX;
    wire::wait_for_ring(timer.doorbell, seen, std::min(kPeriodNs, deadline - now));
  }
  wire::store(timer.started, false);
  return nullptr;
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

bool timer_is_running() {
  return wire::load(timer.started);
}

uint32_t& timer_doorbell() {
  return timer.doorbell;
}

void forget_timer() {
  timer = {};
}

}  // namespace gpuwhy::agent
