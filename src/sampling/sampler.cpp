#include "sampling/sampler.h"

#include <pthread.h>
#include <unistd.h>

#include <condition_variable>
#include <list>
#include <random>
#include <thread>

#include "base/system.h"
#include "sampling/pace.h"
#include "sampling/sampled_process.h"

namespace gpuwhy::sampling {

struct Sampler::Mailbox {
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<std::shared_ptr<Subject>> arrivals;
  bool closed = false;
};

namespace {

constexpr size_t kMostEarlyProcesses = 32;

class Rounds {
 public:
  Rounds(const Settings& settings, Sampler::Mailbox& mailbox) : settings_(settings), mailbox_(mailbox) {}

  void run() {
    Pace pace(settings_.hz);
    std::minstd_rand random(static_cast<uint32_t>(began_ns_));
    int64_t round_ns = began_ns_;
    for (int64_t cpu_ns = 0;;) {
      // At random, so that a program with a period of its own is not always met in the same place.
      const int64_t period_ns = pace.period_ns();
      const int64_t due_ns =
          round_ns + std::uniform_int_distribution<int64_t>(period_ns / 2, period_ns * 3 / 2)(random);
      if (!wait_until(due_ns)) return;
      round_ns = boot_time_ns();
      // On a busy machine rounds come late, and so stand for more. Time that we were suspended is nobody's.
      sample_all(period_ns + std::clamp<int64_t>(round_ns - due_ns, 0, 3 * period_ns));
      const int64_t before_ns = std::exchange(cpu_ns, thread_cpu_ns());
      pace.account(cpu_ns - before_ns, std::ranges::count_if(processes_, &SampledProcess::is_attached));
    }
  }

 private:
  // False when it is time to stop.
  bool wait_until(int64_t due_ns) {
    for (;;) {
      std::unique_lock lock(mailbox_.mutex);
      const bool woken =
          mailbox_.changed.wait_for(lock, std::chrono::nanoseconds(due_ns - boot_time_ns()),
                                    [&] { return mailbox_.closed || !mailbox_.arrivals.empty(); });
      if (!woken || mailbox_.closed) return !mailbox_.closed;
      const auto arrivals = std::exchange(mailbox_.arrivals, {});
      lock.unlock();
      for (const auto& subject : arrivals) adopt(subject);
      if (boot_time_ns() >= due_ns) return true;
    }
  }

  void adopt(const std::shared_ptr<Subject>& subject) {
    std::optional<Relative> found =
        proc_is_ours() ? find_process(subject->pid(), subject->mark()) : std::nullopt;
    if (!found) {
      // Most often it has just ended. It is worth a warning only to a user who asked for samples.
      if (settings_.hz || settings_.may_interrupt) unreachable_.emplace_back(subject, boot_time_ns());
      return;
    }
    auto early = std::ranges::find_if(processes_, [&](const SampledProcess& known) {
      return known.process().pid == found->pid && !known.is_attached() &&
             state_in(known.process().folder) != 0;
    });
    (early != processes_.end() ? *early : add(std::move(*found))).attach(subject);
  }

  void warn_of_unreachable() {
    std::erase_if(unreachable_, [](const auto& entry) {
      // By then the collector has released one that had ended.
      if (boot_time_ns() - entry.second < kSecond) return false;
      entry.first->warn(
          "its stacks were not sampled: /proc does not show it to gpuwhy (another user, or another PID "
          "namespace); start gpuwhy run where the program runs");
      return true;
    });
  }

  SampledProcess& add(Relative process) {
    return processes_.emplace_back(std::move(process), binaries_, settings_.may_interrupt);
  }

  // The children of a process that has attached are its helpers, such as data loaders, and are left alone.
  void find_early_processes() {
    size_t count = processes_.size() - std::ranges::count_if(processes_, &SampledProcess::is_attached);
    const auto add_children = [&](int parent, const ProcFile& folder) {
      for (const int pid : children_of(parent, folder)) {
        const auto is_it = [&](const SampledProcess& known) { return known.process().pid == pid; };
        if (count == kMostEarlyProcesses || std::ranges::any_of(processes_, is_it)) continue;
        if (std::optional<Relative> child = open_child(pid, parent)) {
          add(std::move(*child));
          ++count;
        }
      }
    };

    add_children(getpid(), ProcFile::of_process(getpid()));
    for (const SampledProcess& known : processes_) {
      if (!known.is_attached()) add_children(known.process().pid, known.process().folder);
    }
  }

  void sample_all(int64_t period_ns) {
    const int64_t now_ns = boot_time_ns();
    const bool early_too = now_ns < settings_.early_until_ns;
    if (early_too && now_ns >= next_search_ns_) {
      if (proc_is_ours()) find_early_processes();
      next_search_ns_ = now_ns + std::min((now_ns - began_ns_) / 4, kSecond);
    }
    processes_.remove_if([&](SampledProcess& process) { return !process.sample(period_ns, early_too); });
    warn_of_unreachable();
  }

  Settings settings_;
  Sampler::Mailbox& mailbox_;
  int64_t began_ns_ = boot_time_ns();
  int64_t next_search_ns_ = 0;
  Binaries binaries_;
  std::list<SampledProcess> processes_;
  std::vector<std::pair<std::shared_ptr<Subject>, int64_t>> unreachable_;
};

}  // namespace

Sampler::Sampler(const Settings& settings) : mailbox_(std::make_shared<Mailbox>()) {
  std::thread([settings, mailbox = mailbox_] {
    pthread_setname_np(pthread_self(), "sampler");
    try {
      Rounds(settings, *mailbox).run();
    } catch (const std::exception& error) {
      say(std::string("stack sampling has stopped: ") + error.what());
    }
  }).detach();
}

Sampler::~Sampler() {
  const std::lock_guard lock(mailbox_->mutex);
  mailbox_->closed = true;
  mailbox_->changed.notify_one();
}

void Sampler::add(std::shared_ptr<Subject> subject) {
  const std::lock_guard lock(mailbox_->mutex);
  mailbox_->arrivals.push_back(std::move(subject));
  mailbox_->changed.notify_one();
}

}  // namespace gpuwhy::sampling
