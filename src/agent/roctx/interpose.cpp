// ROCTx has no hook that works without a ROCm profiler in the process, so the agent is preloaded and stands
// in front of libroctx64 and librocprofiler-sdk-roctx. Calls are passed on, for other tools' sake.
#include <dlfcn.h>

#include "agent/roctx/markers.h"

namespace gpuwhy::agent::roctx {
namespace {

__thread bool passing_on = false;

// Null if the real library is out of sight, as in a Python module loaded with RTLD_LOCAL. All that it does
// without a tool is count levels and ids, and then we do that.
template <class Function>
class Next {
 public:
  explicit constexpr Next(const char* name) : name_(name) {}

  Function* get() {
    if (!wire::load(searched_)) [[unlikely]] {
      const KeepErrno keep;
      wire::store(function_, reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name_)));
      if (wire::load(function_) == nullptr) dlerror();
      wire::store(searched_, true);
    }
    return wire::load(function_);
  }

 private:
  const char* name_;
  Function* function_ = nullptr;
  bool searched_ = false;
};

struct PassingOn {
  PassingOn() { passing_on = true; }
  PassingOn(const PassingOn&) = delete;
  ~PassingOn() { passing_on = false; }
};

template <class Function, class... Arguments>
auto pass_on(Function* next, Arguments... arguments) {
  const PassingOn scope;
  return next(arguments...);
}

constinit Next<void(const char*)> next_mark("roctxMarkA");
constinit Next<int(const char*)> next_push("roctxRangePushA");
constinit Next<int()> next_pop("roctxRangePop");
constinit Next<uint64_t(const char*)> next_start("roctxRangeStartA");
constinit Next<void(uint64_t)> next_stop("roctxRangeStop");
constinit Next<int(uint64_t)> next_pause("roctxProfilerPause");
constinit Next<int(uint64_t)> next_resume("roctxProfilerResume");
__thread int level = 0;

// The program gets the real library's range ids, so ours are kept beside them, in a lock-free hash table.
struct StartedRange {
  uint64_t their_id;
  uint64_t our_id;
};
constexpr size_t kMostStarted = 4096;
constexpr size_t kMostProbes = 64;
StartedRange started[kMostStarted];
uint64_t last_own_id = 0;

// Finds the entry that holds `holder` among those for `id`, and makes it hold `next_holder`.
StartedRange* take_entry(uint64_t id, uint64_t holder, uint64_t next_holder) {
  for (size_t probe = 0; probe < kMostProbes; ++probe) {
    StartedRange& entry = started[(id * 0x9E3779B1 + probe) % kMostStarted];
    if (wire::load(entry.their_id) == holder && wire::replace(entry.their_id, holder, next_holder)) {
      return &entry;
    }
  }
  return nullptr;
}

}  // namespace

bool is_passing_on() {
  return passing_on;
}

void start(uint64_t id, const char* message) {
  if (Thread* thread = thread_for(wire::kRoctx)) {
    if (StartedRange* entry = take_entry(id, 0, id)) {
      entry->our_id = begin_range(thread, message);
    } else if (recording()) {
      count_over_limit();
    }
  }
}

void stop(uint64_t id) {
  if (StartedRange* entry = id != 0 ? take_entry(id, id, id) : nullptr) {
    end_range(thread_for(wire::kRoctx), entry->our_id);
    wire::store(entry->their_id, 0);
  }
}

void set_paused(bool paused) {
  if (Thread* thread = thread_for(wire::kRoctx)) set_stopped(*thread, paused);
}

GPUWHY_EXPORT void roctxMarkA(const char* message) {
  mark(message);
  if (auto* next = next_mark.get()) pass_on(next, message);
}

GPUWHY_EXPORT int roctxRangePushA(const char* message) {
  auto* next = next_push.get();
  const int result = next != nullptr ? pass_on(next, message) : level++;
  push(message);
  return result;
}

GPUWHY_EXPORT int roctxRangePop() {
  pop();
  if (auto* next = next_pop.get()) return pass_on(next);
  return level == 0 ? -1 : --level;
}

GPUWHY_EXPORT uint64_t roctxRangeStartA(const char* message) {
  auto* next = next_start.get();
  const uint64_t id = next != nullptr ? pass_on(next, message) : wire::add(last_own_id, 1) + 1;
  start(id, message);
  return id;
}

GPUWHY_EXPORT void roctxRangeStop(uint64_t id) {
  stop(id);
  if (auto* next = next_stop.get()) pass_on(next, id);
}

GPUWHY_EXPORT int roctxProfilerPause(uint64_t thread) {
  set_paused(true);
  auto* next = next_pause.get();
  return next != nullptr ? pass_on(next, thread) : 0;
}

GPUWHY_EXPORT int roctxProfilerResume(uint64_t thread) {
  auto* next = next_resume.get();
  const int result = next != nullptr ? pass_on(next, thread) : 0;
  set_paused(false);
  return result;
}

}  // namespace gpuwhy::agent::roctx
