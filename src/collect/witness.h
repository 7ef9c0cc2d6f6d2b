#pragma once

#include <sys/types.h>

#include "collect/options.h"

namespace gpuwhy::collect {

struct ReceivedSignal {
  int number;
  pid_t sender;
  int64_t time_ns;
};

// A signal does not say whether it was sent to us alone or to a whole group, job step or cgroup. A witness is
// an idle child that stands where the program stands: what reaches it has reached the program too.
class Witness {
 public:
  // Call it with signals blocked and before there are threads.
  Witness(const RunOptions& options, bool own_process_group);
  Witness(const Witness&) = delete;
  ~Witness();

  // Each signal that it got answers for one question. False if it cannot be asked.
  bool also_got(const ReceivedSignal& signal);

 private:
  pid_t pid_ = -1;
  int socket_ = -1;
};

// Equal signals this close together may have been merged by the kernel on one side and not on the other.
constexpr int64_t kSameSignalNs = 10'000'000;

}  // namespace gpuwhy::collect
