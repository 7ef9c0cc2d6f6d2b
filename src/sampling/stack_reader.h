#pragma once

#include "sampling/family.h"
#include "sampling/perf_probe.h"
#include "sampling/python.h"
#include "sampling/subject.h"
#include "sampling/system_call.h"

namespace gpuwhy::sampling {

// What is kept of a thread from one sample to the next.
struct ThreadState {
  int tid = 0;  // in our PID namespace; 0 until it is opened
  ProcFile folder;
  ProcFile call;
  ProcFile schedule;
  std::unique_ptr<PerfProbe> probe;
  std::string no_probe;  // why

  // While it sleeps on, its stack is not read again.
  std::string last_state;
  std::shared_ptr<const std::string> last_text;

  // Samples whose snapshot perf still owes. A thread that waits for a core stays where it is, so one serves
  // all.
  std::vector<Sample> owed;
  std::vector<Frame> owed_python;
};

// Takes samples of one process's threads, by the best means that the machine allows.
class StackReader {
 public:
  StackReader(Relative process, Binaries& binaries, bool may_interrupt);
  StackReader(const StackReader&) = delete;

  const Relative& process() const { return process_; }

  // `sample` comes with its time and thread, and goes to `into` now or in settle(). False if the thread has
  // ended.
  bool read(ThreadState& thread, Sample sample, std::vector<Sample>& into);
  void settle(ThreadState& thread, std::vector<Sample>& into, bool finally = false);

 private:
  void refresh();
  std::vector<Frame> python_frames(const Sample& sample);
  void read_running(ThreadState& thread, Sample sample, std::vector<Sample>& into);
  std::string blocked_text(const ThreadState& thread, const Sample& sample, const SystemCall& call);
  std::string running_text(const PerfProbe::Result& result, const std::vector<Frame>& python);
  std::string text_of(const std::optional<Snapshot>& snapshot, const std::vector<Frame>& python,
                      const Activity& activity, std::string_view place = ", in ");

  Relative process_;
  bool may_interrupt_;
  Memory memory_;
  AddressSpace space_;
  Unwinder unwinder_;
  std::optional<Python> python_;
  std::string refusal_;  // why its memory cannot be read, if so
};

}  // namespace gpuwhy::sampling
