#include "sampling/subject.h"

#include <utility>

#include "base/system.h"
#include "base/units.h"

namespace gpuwhy::sampling {
namespace {

// Longer than it takes for a call to be drained.
constexpr int64_t kMemoryNs = 3 * kSecond;
constexpr size_t kMostWorkers = 1024;
constexpr size_t kMostWaiting = 16384;

}  // namespace

void Subject::note_worker(uint32_t thread) {
  const std::lock_guard lock(mutex_);
  if (workers_.size() < kMostWorkers) workers_[thread] = boot_time_ns();
}

std::vector<Sample> Subject::take_samples() {
  const std::lock_guard lock(mutex_);
  const int64_t oldest_ns = boot_time_ns() - kMemoryNs;
  std::vector<Sample> taken;
  for (Sample& sample : std::exchange(samples_, {})) {
    if (sample.matters || workers_.contains(sample.thread)) {
      taken.push_back(std::move(sample));
    } else if (sample.when.start > oldest_ns) {
      samples_.push_back(std::move(sample));
    }
  }
  std::erase_if(workers_, [&](const auto& worker) { return worker.second < oldest_ns; });
  return taken;
}

std::string Subject::take_warning() {
  const std::lock_guard lock(mutex_);
  return std::exchange(warning_, {});
}

void Subject::release() {
  const std::lock_guard lock(mutex_);
  look_ = nullptr;
}

std::optional<Glimpse> Subject::look() {
  const std::lock_guard lock(mutex_);
  if (!look_) return std::nullopt;
  Glimpse glimpse = look_();
  // While the disk holds up the draining, sampling pauses.
  if (samples_.size() >= kMostWaiting) glimpse.recording = false;
  for (const auto& worker : workers_) glimpse.threads.push_back({worker.first, true});
  return glimpse;
}

void Subject::add(std::vector<Sample>& samples) {
  const std::lock_guard lock(mutex_);
  samples_.insert(samples_.end(), samples.begin(), samples.end());
  samples.clear();
}

void Subject::warn(std::string warning) {
  const std::lock_guard lock(mutex_);
  warning_ = std::move(warning);
}

}  // namespace gpuwhy::sampling
