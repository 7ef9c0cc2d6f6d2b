// Threads that call drivers for others, who can then give up on a call that hangs.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace gpuwhy::telemetry {

// Something that takes one call at a time. A call keeps its lane alive, so the lane holds its results.
class Lane {
 public:
  // Whether a call was under way when this process was forked. It will never end here.
  bool torn_by_fork() const;

 private:
  friend class Crew;
  bool busy_ = false;
  int64_t overdue_ns_ = 0;
  uint64_t forks_ = 0;
};

struct Errand {
  std::shared_ptr<Lane> lane;
  std::function<void()> work;  // may outlast Crew::run and the crew, and must not throw
};

// One thread does all errands in turn, which costs two wake-ups. Others join only while it is held up.
class Crew {
 public:
  Crew();
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();

  // Does errands 0 to count - 1, and calls `deliver` for each that ends in time, while its lane is still
  // held. Both functions run under the crew's lock, and never after the return.
  template <class Describe, class Deliver>
  void run(size_t count, int64_t timeout_ns, const Describe& describe, const Deliver& deliver) {
    run_batch(count, timeout_ns, std::cref(describe), std::cref(deliver));  // references do not allocate
  }

 private:
  struct Batch;
  struct State;

  void run_batch(size_t count, int64_t timeout_ns, const std::function<Errand(size_t)>& describe,
                 const std::function<void(size_t)>& deliver);
  State& state();

  State* state_;  // freed by the last of the crew and its threads
};

}  // namespace gpuwhy::telemetry
