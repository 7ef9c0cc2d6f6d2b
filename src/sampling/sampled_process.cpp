#include "sampling/sampled_process.h"

#include <algorithm>

#include "base/system.h"
#include "base/units.h"

namespace gpuwhy::sampling {
namespace {

constexpr size_t kOthersAtOnce = 4;
constexpr size_t kMostOthers = 128;
// A thread's first calls are drained late, and a runtime's helper thread never makes any.
constexpr int64_t kTrialNs = 1500 * kMillisecond;
constexpr int64_t kLongestStartUpNs = 600 * kSecond;
constexpr size_t kMostEarlyBytes = 4 * kMiB;

}  // namespace

SampledProcess::SampledProcess(Relative process, Binaries& binaries, bool may_interrupt)
    : reader_(std::move(process), binaries, may_interrupt),
      found_ns_(boot_time_ns()),
      own_pid_(innermost_id(reader_.process().pid)) {
  main_.tid = reader_.process().pid;
}

void SampledProcess::attach(std::shared_ptr<Subject> subject) {
  subject_ = std::move(subject);
  subject_->add(samples_);
}

bool SampledProcess::sample_early(int64_t period_ns) {
  if (early_bytes_ > kMostEarlyBytes || boot_time_ns() - found_ns_ > kLongestStartUpNs) {
    return state_in(process().folder) != 0;
  }
  const size_t before = samples_.size();
  const bool alive = reader_.read(main_, {{0, period_ns}, own_pid_}, samples_);
  for (size_t index = before; index < samples_.size(); ++index) {
    const bool repeats = index > 0 && samples_[index - 1].text == samples_[index].text;
    early_bytes_ += sizeof(Sample) + (repeats ? 0 : samples_[index].text->size());
  }
  return alive;
}

void SampledProcess::sample_others(const Glimpse& glimpse, int64_t period_ns) {
  const int64_t now_ns = boot_time_ns();
  for (const auto& [id, matters] : glimpse.threads) {
    if (id == own_pid_ || (others_.size() >= kMostOthers && !others_.contains(id))) continue;
    Thread& thread = others_[id];
    if (thread.first_seen_ns == 0) thread.first_seen_ns = now_ns;
    thread.last_seen_ns = now_ns;
    thread.matters = thread.matters || matters;
  }
  std::erase_if(others_, [&](const auto& entry) {
    const Thread& thread = entry.second;
    return (thread.ended || !thread.matters) && thread.last_seen_ns != now_ns;
  });

  // They take turns, and then each sample stands for longer.
  std::vector<uint32_t> due;
  for (const auto& [id, thread] : others_) {
    if (!thread.ended && (thread.matters || now_ns - thread.first_seen_ns < kTrialNs)) due.push_back(id);
  }
  std::rotate(due.begin(), std::ranges::upper_bound(due, last_sampled_), due.end());
  const size_t count = std::min(due.size(), kOthersAtOnce);
  for (size_t index = 0; index < count; ++index) {
    const uint32_t id = last_sampled_ = due[index];
    Thread& thread = others_[id];
    if (thread.state.tid == 0) {
      const int own = static_cast<int>(id);
      thread.state.tid = subject_->pid() == process().pid ? own : translate_thread(process().pid, own);
    }
    const auto length = static_cast<int64_t>(period_ns * due.size() / count);
    if (!reader_.read(thread.state, {.when = {0, length}, .thread = id, .matters = thread.matters},
                      samples_)) {
      thread.state = {};
      thread.ended = true;
    }
  }
}

bool SampledProcess::sample(int64_t period_ns, bool early_too) {
  reader_.settle(main_, samples_);
  if (!subject_) return early_too && sample_early(period_ns);
  for (auto& entry : others_) reader_.settle(entry.second.state, samples_);
  const std::optional<Glimpse> glimpse = subject_->look();
  if (!glimpse) return false;
  if (glimpse->recording) {
    reader_.read(main_, {{0, period_ns}, own_pid_}, samples_);
    sample_others(*glimpse, period_ns);
  }
  subject_->add(samples_);
  return true;
}

}  // namespace gpuwhy::sampling
