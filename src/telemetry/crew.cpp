#include "telemetry/crew.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <vector>

#include "base/units.h"

namespace gpuwhy::telemetry {
namespace {

// Longer than a healthy driver takes for one device.
constexpr int64_t kPatience = 25 * kMillisecond;

// One lock for all crews, so that a fork can take it. Nobody holds it while calling a driver.
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
uint64_t forks = 0;

void lock() {
  pthread_mutex_lock(&mutex);
}
void unlock() {
  pthread_mutex_unlock(&mutex);
}

struct Locked {
  Locked() { lock(); }
  ~Locked() { unlock(); }
};

int64_t now_ns() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

// std::condition_variable would need glibc 2.30 to wait by a steady clock.
class Condition {
 public:
  Condition() {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&condition_, &attributes);
    pthread_condattr_destroy(&attributes);
  }
  Condition(const Condition&) = delete;
  ~Condition() { pthread_cond_destroy(&condition_); }

  void wake_one() { pthread_cond_signal(&condition_); }
  void wake_all() { pthread_cond_broadcast(&condition_); }
  void wait() { pthread_cond_wait(&condition_, &mutex); }
  bool wait_until(int64_t time_ns) {  // false once the time has come
    const timespec until{time_ns / kSecond, time_ns % kSecond};
    return pthread_cond_timedwait(&condition_, &mutex, &until) == 0;
  }

 private:
  pthread_cond_t condition_;
};

}  // namespace

bool Lane::torn_by_fork() const {
  const Locked locked;
  return busy_ && forks_ != forks;
}

struct Crew::Batch {
  uint64_t id;
  size_t count;
  int64_t timeout_ns;
  const std::function<Errand(size_t)>& describe;
  const std::function<void(size_t)>& deliver;
  size_t taken = 0;
  size_t ended = 0;
  Condition done;
};

struct Crew::State {
  uint64_t forks_at_birth = forks;
  uint64_t last_id = 0;
  std::vector<Batch*> batches;  // of the callers who still wait
  size_t threads = 0;
  size_t idle = 0;
  size_t woken = 0;  // of the idle ones
  bool dismissed = false;
  Condition work_came;
  Condition lane_freed;

  Batch* waiting_batch(uint64_t id) const {
    const auto found = std::find_if(batches.begin(), batches.end(), [&](Batch* b) { return b->id == id; });
    return found == batches.end() ? nullptr : *found;
  }

  void add_a_hand() {
    if (idle > woken) {
      ++woken;
      work_came.wake_one();
      return;
    }
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    if (pthread_create(&thread, nullptr, serve, this) == 0) {
      pthread_detach(thread);
      ++threads;
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  // Takes the lock held and leaves it so. The batch may be gone after each wait.
  void do_next(Batch& first_seen) {
    const uint64_t id = first_seen.id;
    const int64_t timeout_ns = first_seen.timeout_ns;
    const size_t item = first_seen.taken++;
    const Errand errand = first_seen.describe(item);
    Lane& lane = *errand.lane;
    while (lane.busy_ && lane.forks_ == forks && now_ns() < lane.overdue_ns_) {
      lane_freed.wait_until(lane.overdue_ns_);
    }
    const bool goes = !lane.busy_ && waiting_batch(id) != nullptr;
    if (goes) {
      lane.busy_ = true;
      lane.forks_ = forks;
      lane.overdue_ns_ = now_ns() + timeout_ns;
      unlock();
      errand.work();
      lock();
      lane.busy_ = false;
      lane_freed.wake_all();
    }
    if (Batch* batch = waiting_batch(id)) {
      if (goes) batch->deliver(item);
      if (++batch->ended == batch->count) batch->done.wake_one();
    }
  }

  static void* serve(void* argument) {
    auto* self = static_cast<State*>(argument);
    const Locked locked;
    while (!self->dismissed) {
      const auto open = std::find_if(self->batches.begin(), self->batches.end(),
                                     [](Batch* batch) { return batch->taken < batch->count; });
      if (open != self->batches.end()) {
        self->do_next(**open);
        continue;
      }
      ++self->idle;
      self->work_came.wait();
      --self->idle;
      if (self->woken > 0) --self->woken;
    }
    if (--self->threads == 0) delete self;
    return nullptr;
  }
};

Crew::Crew() {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    pthread_atfork(lock, unlock, [] {
      ++forks;
      unlock();
    });
  });
  const Locked locked;
  state_ = new State;
}

Crew::~Crew() {
  const Locked locked;
  if (state_->forks_at_birth != forks) return;
  state_->dismissed = true;
  state_->work_came.wake_all();
  if (state_->threads == 0) delete state_;
}

Crew::State& Crew::state() {
  // The parent's state counts threads that are not here, and cannot even be destroyed.
  if (state_->forks_at_birth != forks) state_ = new State;
  return *state_;
}

void Crew::run_batch(size_t count, int64_t timeout_ns, const std::function<Errand(size_t)>& describe,
                     const std::function<void(size_t)>& deliver) {
  if (count == 0) return;
  const Locked locked;
  State& crew = state();
  Batch batch{++crew.last_id, count, timeout_ns, describe, deliver};
  crew.batches.push_back(&batch);
  crew.add_a_hand();
  // Time is counted in slices, so that a stop of the whole process is not taken for a hang.
  for (int64_t left_ns = timeout_ns; left_ns > 0 && batch.ended < count;) {
    const size_t ended_before = batch.ended;
    const int64_t slice_ns = std::min(left_ns, kPatience);
    const int64_t until_ns = now_ns() + slice_ns;
    while (batch.ended < count && batch.done.wait_until(until_ns)) continue;
    left_ns -= slice_ns;
    if (batch.taken < count && batch.ended <= ended_before + 1) crew.add_a_hand();
  }
  std::erase(crew.batches, &batch);
}

}  // namespace gpuwhy::telemetry
