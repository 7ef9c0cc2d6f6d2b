#pragma once

#include <memory>

#include "sampling/snapshot.h"

struct perf_event_mmap_page;

namespace gpuwhy::sampling {

// Has the kernel's timer copy a running thread's registers and stack, once for each request. The thread gets
// no signal and is not stopped, and between requests no timer runs.
class PerfProbe {
 public:
  // Null if it is refused, and then errno says why.
  static std::unique_ptr<PerfProbe> open(int tid);
  PerfProbe(const PerfProbe&) = delete;
  ~PerfProbe();

  struct Result {
    std::optional<Snapshot> snapshot;
    // Without privileges the timer sees nothing in the kernel, so the snapshot is of some time after.
    bool was_in_kernel = false;
  };

  // Nothing if the thread does not run its own code within a moment. The request then stands until it is
  // settled.
  std::optional<Result> request();
  // Unless `finally`, nothing if the snapshot has still not come.
  std::optional<Result> settle(bool finally);

 private:
  PerfProbe(int descriptor, perf_event_mmap_page* page, bool sees_kernel)
      : descriptor_(descriptor), page_(page), sees_kernel_(sees_kernel) {}
  uint64_t read_clock() const;
  void set_period(uint64_t ns);
  std::optional<Result> take();

  int descriptor_;
  perf_event_mmap_page* page_;
  bool sees_kernel_;
  bool owes_sample_ = false;
  uint64_t clock_ns_ = 0;  // how long the thread has run under requests
};

// Why perf events were refused with `error_number`, in a few words.
std::string perf_refusal(int error_number);

}  // namespace gpuwhy::sampling
