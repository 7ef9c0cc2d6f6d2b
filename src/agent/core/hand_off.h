#pragma once

#include "agent/core/system.h"

namespace gpuwhy::agent {

// Null if there is none that accepts us.
wire::Control* find_collector();

// Makes a segment in the collector's folder and hands it over.
class HandOff {
 public:
  // Maps `bytes`, or fewer where shared memory is scarce. Null if there is no collector or no room.
  void* reserve(size_t& bytes);

  // Lets the collector see the segment, which must be ready to read.
  bool publish();

  bool holds_lock() const { return holds_lock_; }

 private:
  void* map_segment(size_t& bytes);

  Text path_;
  bool holds_lock_ = false;
};

}  // namespace gpuwhy::agent
