#pragma once

#include "agent/mpi/library.h"

namespace gpuwhy::agent::mpi {

// A thread may free a type or a communicator while another's call still uses it. Then we must not ask about
// it.
class RecentlyFreed {
 public:
  uint32_t count() const { return wire::load(count_); }
  void add(Handle handle) { wire::store(handles_[wire::add(count_, 1) % kKept], handle); }

  // `since` is an earlier count().
  bool holds(Handle handle, uint32_t since) const {
    const uint32_t now = count();
    for (uint32_t back = std::min(now - since, kKept); back > 0; --back) {
      if (wire::load(handles_[(now - back) % kKept]) == handle) return true;
    }
    return false;
  }

 private:
  static constexpr uint32_t kKept = 1024;
  uint32_t count_;
  Handle handles_[kKept];
};

inline RecentlyFreed recently_freed;

}  // namespace gpuwhy::agent::mpi
