#pragma once

#include "analysis/totals.h"

namespace gpuwhy::analysis {

// The name with the most time among some, and that time.
struct Largest {
  std::string name;
  int64_t ns = 0;
  bool sampled = false;
};

struct IdleShare {
  int64_t ns = 0;
  int64_t gaps = 0;
  int64_t own_ns = 0;            // of `ns`, what our hooks took
  int64_t communication_ns = 0;  // of `ns`, in MPI or NCCL calls
  Largest region;
  Largest activity;
  Largest wait;  // the blocking call that let the queue run dry

  int64_t net_ns() const { return ns - own_ns; }
};

// One GPU as one rank used it. Time in which recording was off is in `unrecorded_ns` alone.
struct GpuSummary {
  model::Device device;
  std::string device_key;  // equal for one device, whichever rank used it
  bool imported = false;

  int64_t startup_ns = 0;
  int64_t span_ns = 0;  // the sum of the next four
  int64_t compute_ns = 0;
  int64_t exposed_comm_ns = 0;
  int64_t exposed_copy_ns = 0;
  int64_t idle_ns = 0;
  int64_t tail_ns = 0;
  int64_t unrecorded_ns = 0;
  int64_t unfinished_ns = 0;  // of the tail, with launched work that was never seen to finish
  std::array<IdleShare, kIdleCausesInSpan + 2> idle_shares;

  int64_t kernel_count = 0;
  int64_t median_kernel_ns = 0;
  std::string top_kernel;  // among those that compute
  Stats top_kernel_stats;
  std::string top_collective;
  Stats top_collective_stats;
  std::string top_direction;
  Stats top_direction_stats;
  int64_t pageable_copy_ns = 0;

  const IdleShare& idle(IdleCause cause) const { return idle_shares[static_cast<size_t>(cause)]; }
  IdleShare& idle(IdleCause cause) { return idle_shares[static_cast<size_t>(cause)]; }
  int64_t busy_ns() const { return span_ns - idle_ns; }
  int64_t life_ns() const { return startup_ns + span_ns + tail_ns; }
  // The span without what happens only once.
  int64_t steady_ns() const { return span_ns - idle(IdleCause::setup).ns; }
};

// Work on one GPU, from any of a rank's processes.
struct PlacedWork {
  const model::Work* work;
  const IndexedProcess* process;
};

}  // namespace gpuwhy::analysis
