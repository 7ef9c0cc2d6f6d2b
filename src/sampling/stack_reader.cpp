#include "sampling/stack_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/system.h"
#include "base/units.h"
#include "sampling/interrupt.h"

namespace gpuwhy::sampling {
namespace {

constexpr size_t kBlockedStackBytes = 8 * kKiB;
constexpr int64_t kLongestOwedNs = 200 * kMillisecond;

std::string memory_refusal() {
  const std::string scope = read_system_file("/proc/sys/kernel/yama/ptrace_scope").substr(0, 1);
  return scope > "0" ? "kernel.yama.ptrace_scope is " + scope : "reading the process is refused here";
}

// The reason goes where the stack would, so it is seen only where a stack is missed.
std::string without_stack(std::string_view activity, std::string_view reason) {
  return fmt::format("{} (no stack: {})", activity, reason);
}

void finish(Sample sample, std::string text, std::vector<Sample>& into) {
  sample.text = std::make_shared<const std::string>(std::move(text));
  into.push_back(std::move(sample));
}

}  // namespace

StackReader::StackReader(Relative process, Binaries& binaries, bool may_interrupt)
    : process_(std::move(process)),
      may_interrupt_(may_interrupt),
      memory_(process_.pid),
      space_(process_.pid, process_.folder, binaries),
      unwinder_(space_, memory_) {}

void StackReader::refresh() {
  memory_.forget();
  if (!space_.refresh(boot_time_ns())) return;
  unwinder_.forget_code();
  refusal_ = memory_.is_refused() ? memory_refusal() : "";
  const Region* interpreter = space_.find_interpreter();
  if (interpreter == nullptr) return python_.reset();
  if (!python_ || !python_->is_at(*interpreter) || !python_->is_readable())
    python_.emplace(*interpreter, memory_);
}

std::vector<Frame> StackReader::python_frames(const Sample& sample) {
  return python_ ? python_->frames_of(static_cast<int>(sample.thread)) : std::vector<Frame>();
}

// Under Python, the native frames that count are those that its innermost function called.
std::string StackReader::text_of(const std::optional<Snapshot>& snapshot, const std::vector<Frame>& python,
                                 const Activity& activity, std::string_view place) {
  const std::string_view doing = activity.summary.empty() ? "running" : std::string_view(activity.summary);
  if (!symbols::can_read_modules()) return without_stack(doing, "install elfutils' libdw.so.1");
  const bool unreadable = python_ && !python_->is_readable();
  const auto ends_native = [&](const NativeFrame& frame) {
    return python_ && (!python.empty() || unreadable) && python_->runs_bytecode(frame);
  };
  const std::vector<NativeFrame> native =
      snapshot ? unwinder_.unwind(*snapshot, ends_native) : std::vector<NativeFrame>();
  for (const NativeFrame& frame : native) frame.binary->trim();

  Stack stack;
  bool in_interpreter = !snapshot;
  for (const NativeFrame& frame : native) {
    const bool is_python = python_ && python_->holds(frame);
    in_interpreter = in_interpreter || is_python;
    if (is_python && !python.empty()) continue;
    for (const Frame& inlined : frame.binary->frames_at(frame.address)) stack.push_back(&inlined);
  }
  for (const Frame& frame : python) stack.push_back(&frame);
  Frame unknown_python{.origin = Origin::package};
  if (unreadable && in_interpreter) {
    unknown_python.function =
        without_stack("Python", refusal_.empty() ? "only CPython 3.8 to 3.15 can be read" : refusal_);
    stack.push_back(&unknown_python);
  }
  if (stack.empty()) return without_stack(doing, refusal_.empty() ? "it could not be caught" : refusal_);
  return describe(stack, activity, place);
}

std::string StackReader::blocked_text(const ThreadState& thread, const Sample& sample,
                                      const SystemCall& call) {
  // All that can change is copied first: looking up names may take long.
  const Snapshot snapshot{.pc = call.pc, .sp = call.sp, .stack = memory_.copy(call.sp, kBlockedStackBytes)};
  Activity activity = call.activity(thread.folder, memory_);
  const std::vector<Frame> python = python_frames(sample);
  if (python_ && call.is_futex() && python_->is_in_runtime(call.arguments[0]))
    activity = {"wait for the GIL"};
  return text_of(refusal_.empty() ? std::optional(snapshot) : std::nullopt, python, activity);
}

std::string StackReader::running_text(const PerfProbe::Result& result, const std::vector<Frame>& python) {
  if (!result.was_in_kernel) return text_of(result.snapshot, python, {});
  // Python's frames were read at the right moment, but the snapshot is of where the thread went next.
  if (!python.empty()) return text_of(std::nullopt, python, {"kernel time"});
  return result.snapshot ? text_of(result.snapshot, python, {"kernel time"}, ", near ") : "kernel time";
}

void StackReader::read_running(ThreadState& thread, Sample sample, std::vector<Sample>& into) {
  sample.kind = model::RangeKind::running;
  if (!thread.owed.empty()) return thread.owed.push_back(sample);
  if (!thread.probe && thread.no_probe.empty()) {
    thread.probe = PerfProbe::open(thread.tid);
    if (!thread.probe) thread.no_probe = perf_refusal(errno);
    // The first event on a machine takes milliseconds to open, so the moment has passed. If the thread has
    // ended meanwhile, its id may be another's.
    const char state = state_in(thread.folder);
    if (state == 0) thread.probe.reset();
    if (state != 'R') return;
    sample.when = {boot_time_ns(), boot_time_ns() + sample.when.length()};
  }
  std::vector<Frame> python = thread.probe || !may_interrupt_ ? python_frames(sample) : std::vector<Frame>();
  if (thread.probe) {
    if (const auto result = thread.probe->request())
      return finish(sample, running_text(*result, python), into);
    thread.owed = {sample};
    thread.owed_python = std::move(python);
    return;
  }
  std::optional<Snapshot> snapshot;
  if (may_interrupt_) {
    const auto read_python = [&] { python = python_frames(sample); };
    snapshot = interrupt(thread.tid, thread.folder, memory_, read_python);
    if (!snapshot) read_python();
  }
  if (snapshot || !python.empty()) return finish(sample, text_of(snapshot, python, {}), into);
  const char* advice = !refusal_.empty() ? ""
                       : may_interrupt_  ? ", and so is ptrace"
                                         : "; try --sample-interrupt";
  finish(sample, without_stack("running", thread.no_probe + advice), into);
}

void StackReader::settle(ThreadState& thread, std::vector<Sample>& into, bool finally) {
  if (thread.owed.empty()) return;
  const bool overdue = boot_time_ns() - thread.owed.front().when.start > kLongestOwedNs;
  const auto result = thread.probe->settle(finally || overdue || !thread.owed_python.empty());
  if (!result) return;
  memory_.forget();
  const auto text = std::make_shared<const std::string>(running_text(*result, thread.owed_python));
  for (Sample& sample : std::exchange(thread.owed, {})) {
    sample.text = text;
    into.push_back(std::move(sample));
  }
}

bool StackReader::read(ThreadState& thread, Sample sample, std::vector<Sample>& into) {
  if (!thread.folder.valid()) {
    thread.folder = process_.folder.open(fmt::format("task/{}", thread.tid));
    if (!thread.folder.valid()) return false;
    thread.call = thread.folder.open("syscall");
    thread.schedule = thread.folder.open("schedstat");
  }
  // A thread that has gone must stop us before its process's id is used to read memory.
  const std::string schedule = thread.schedule.read_line();
  if (schedule.empty() && state_in(thread.folder) == 0) return false;
  refresh();
  sample.when = {boot_time_ns(), boot_time_ns() + sample.when.length()};
  const std::string line = thread.call.read_line();
  const std::optional<SystemCall> call = SystemCall::parse(line);
  const char state = line.starts_with("running") ? 'R'
                     : call && call->number >= 0 ? 'S'
                                                 : state_in(thread.folder);
  if (state == 0 || state == 'Z' || state == 'X') return false;
  if (state == 'T' || state == 't') return true;
  if (state == 'R' && !call) {
    read_running(thread, sample, into);
    return true;
  }

  settle(thread, into, true);
  sample.kind = model::RangeKind::blocked;
  if (!call) {
    const std::vector<Frame> python = python_frames(sample);
    finish(sample,
           python.empty() ? without_stack("blocked", memory_refusal())
                          : text_of(std::nullopt, python, {"blocked"}),
           into);
    return true;
  }
  // The schedule counts the times that the thread has run, if the kernel keeps it.
  if (schedule.empty() || schedule.starts_with("0 ") || thread.last_state != schedule + line) {
    thread.last_text = std::make_shared<const std::string>(blocked_text(thread, sample, *call));
    thread.last_state = space_.may_be_stale() ? "" : schedule + line;
  }
  sample.text = thread.last_text;
  into.push_back(std::move(sample));
  return true;
}

}  // namespace gpuwhy::sampling
