// Samples the command's GPUs, and the node's power. Of the collectors of one run on one node, the first to
// claim a device samples it, and the others keep trying, so that one takes over when that one ends or dies.
#pragma once

#include <memory>

#include "base/file.h"
#include "model/job.h"

namespace gpuwhy::collect {

// Drivers are spoken to on a detached thread, so no call here waits for one.
class TelemetrySampler {
 public:
  // `folder` is the run's. On a node with no driver and no sensor, it starts no thread.
  TelemetrySampler(const model::Command& command, const Path& folder, int64_t interval_ns);
  TelemetrySampler(const TelemetrySampler&) = delete;
  ~TelemetrySampler();

  // What was sampled since the last call.
  std::vector<model::SampleBatch> take();

  // Asks for a last sample, and gives it a moment if the devices have been answering.
  void finish();

  // Whether any sampler of this process may have loaded a vendor's library, whose exit handlers could hang.
  static bool may_have_loaded_a_driver();

 private:
  struct Shared;
  class Worker;

  std::shared_ptr<Shared> shared_;
};

}  // namespace gpuwhy::collect
