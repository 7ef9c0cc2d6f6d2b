#pragma once

#include "sampling/stack_reader.h"

namespace gpuwhy::sampling {

// Chooses which threads of a process to sample. Until its agent attaches, that is the main one, and the
// samples are kept here.
class SampledProcess {
 public:
  SampledProcess(Relative process, Binaries& binaries, bool may_interrupt);

  const Relative& process() const { return reader_.process(); }
  bool is_attached() const { return subject_ != nullptr; }
  void attach(std::shared_ptr<Subject> subject);

  // Each sample stands for `period_ns`, or a multiple. False once there is no more to come.
  bool sample(int64_t period_ns, bool early_too);

 private:
  struct Thread {
    ThreadState state;
    bool matters = false;
    bool ended = false;
    int64_t first_seen_ns = 0;
    int64_t last_seen_ns = 0;
  };

  bool sample_early(int64_t period_ns);
  void sample_others(const Glimpse& glimpse, int64_t period_ns);

  StackReader reader_;
  int64_t found_ns_;
  uint32_t own_pid_;
  std::shared_ptr<Subject> subject_;
  ThreadState main_;
  std::map<uint32_t, Thread> others_;
  uint32_t last_sampled_ = 0;
  std::vector<Sample> samples_;
  size_t early_bytes_ = 0;
};

}  // namespace gpuwhy::sampling
