#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "model/events.h"

namespace gpuwhy::sampling {

struct Sample {
  model::Interval when;
  uint32_t thread = 0;  // here and below, as its own process numbers it
  model::RangeKind kind = model::RangeKind::running;
  std::shared_ptr<const std::string> text;
  bool matters = true;  // false until its thread is known to make calls or ranges
};

// What a process's agent shows at one moment.
struct Glimpse {
  struct Thread {
    uint32_t id;
    bool matters;
  };

  bool recording = false;
  std::vector<Thread> threads;
};

// A traced process, where the thread that drains it meets the thread that samples it. Neither waits for the
// other for longer than it takes to move a few rows.
class Subject {
 public:
  // `mark` ends the path of a file that only this process has mapped. `look` is called until release().
  Subject(int pid, std::string mark, std::function<Glimpse()> look)
      : pid_(pid), mark_(std::move(mark)), look_(std::move(look)) {}

  int pid() const { return pid_; }
  const std::string& mark() const { return mark_; }

  // For the thread that drains.
  void note_worker(uint32_t thread);
  std::vector<Sample> take_samples();
  std::string take_warning();
  void release();

  // For the thread that samples.
  std::optional<Glimpse> look();  // nothing once it is released
  void add(std::vector<Sample>& samples);
  void warn(std::string warning);

 private:
  const int pid_;
  const std::string mark_;
  std::mutex mutex_;
  std::function<Glimpse()> look_;
  std::map<uint32_t, int64_t> workers_;  // when each was last noted
  std::vector<Sample> samples_;
  std::string warning_;
};

}  // namespace gpuwhy::sampling
