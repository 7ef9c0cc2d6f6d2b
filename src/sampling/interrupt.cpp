#include "sampling/interrupt.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "base/system.h"
#include "base/text.h"
#include "base/units.h"

namespace gpuwhy::sampling {
namespace {

constexpr size_t kStackBytes = 32 * kKiB;

// A traced thread, which is let go on every path.
class Seized {
 public:
  Seized(int tid, const ProcFile& thread) : tid_(tid), thread_(thread) {}
  Seized(const Seized&) = delete;

  ~Seized() {
    siginfo_t reason{};
    // It may have stopped for a signal before it stopped for us, and must still get that.
    const bool known = ptrace(PTRACE_GETSIGINFO, tid_, nullptr, &reason) == 0;
    const long signal = known && reason.si_code >> 8 != PTRACE_EVENT_STOP ? reason.si_signo : 0;
    if (ptrace(PTRACE_DETACH, tid_, nullptr, signal) != 0) hand_back();
  }

  // By polling, because the thread that waits for the command may take the news of the stop. There is no
  // limit: a thread cannot be let go before it has stopped.
  bool await_stop(user_regs_struct& registers) {
    iovec into{&registers, sizeof registers};
    for (std::chrono::microseconds pause(10); ptrace(PTRACE_GETREGSET, tid_, NT_PRSTATUS, &into) != 0;) {
      if (pause.count() > 100 && has_ended()) return false;
      std::this_thread::sleep_for(pause);
      pause = std::min(pause * 2, std::chrono::microseconds(500));
    }
    return into.iov_len == sizeof registers;
  }

 private:
  bool has_ended() const {
    const char state = state_in(thread_);
    return state == 0 || state == 'Z' || state == 'X';
  }

  // A thread that dies while traced stays until its tracer has waited for it. The command's own status is not
  // ours to take.
  void hand_back() const {
    const std::string status = thread_.open("status").read_all();
    const bool is_command = contains(status, "\nTgid:\t" + std::to_string(tid_) + "\n") &&
                            contains(status, "\nPPid:\t" + std::to_string(getpid()) + "\n");
    if (!is_command && !status.empty()) waitpid(tid_, nullptr, __WALL);
  }

  int tid_;
  const ProcFile& thread_;
};

}  // namespace

std::optional<Snapshot> interrupt(int tid, const ProcFile& thread, const Memory& memory,
                                  const std::function<void()>& meanwhile) {
  if (ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) != 0) return std::nullopt;
  Seized seized(tid, thread);
  ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
  user_regs_struct registers{};
  if (!seized.await_stop(registers)) return std::nullopt;
#if defined(__x86_64__)
  Snapshot snapshot{registers.rip, registers.rsp, registers.rbp};
#else
  Snapshot snapshot{registers.pc, registers.sp, registers.regs[29], registers.regs[30]};
#endif
  snapshot.stack = memory.copy(snapshot.sp, kStackBytes);
  meanwhile();
  return snapshot;
}

}  // namespace gpuwhy::sampling
