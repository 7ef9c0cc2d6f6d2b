#pragma once

#include "sampling/subject.h"

namespace gpuwhy::sampling {

struct Settings {
  std::optional<int64_t> hz;
  bool may_interrupt = false;
  // Until then our descendants are sampled even before their agents attach.
  int64_t early_until_ns = 0;
};

// Samples stacks on a thread of its own. Nobody waits for that thread, not even at the end, as it may be
// reading symbols from a slow file system.
class Sampler {
 public:
  explicit Sampler(const Settings& settings);
  Sampler(const Sampler&) = delete;
  ~Sampler();

  void add(std::shared_ptr<Subject> subject);

  struct Mailbox;

 private:
  std::shared_ptr<Mailbox> mailbox_;
};

}  // namespace gpuwhy::sampling
