// ROCTx has no hook that works without a ROCm profiler in the process, so the agent is preloaded and stands
// in front of libroctx64 and librocprofiler-sdk-roctx. Calls are passed on, for other tools' sake.
#include <dlfcn.h>

#include "agent/core/ranges.h"

namespace gpuwhy::agent {
namespace {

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

constinit Next<void(const char*)> next_mark("roctxMarkA");
constinit Next<int(const char*)> next_push("roctxRangePushA");
constinit Next<int()> next_pop("roctxRangePop");
constinit Next<uint64_t(const char*)> next_start("roctxRangeStartA");
constinit Next<void(uint64_t)> next_stop("roctxRangeStop");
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

GPUWHY_EXPORT void roctxMarkA(const char* message) {
  if (Thread* thread = thread_for(wire::kRoctx)) mark(*thread, message);
  if (auto* next = next_mark.get()) next(message);
}

GPUWHY_EXPORT int roctxRangePushA(const char* message) {
  auto* next = next_push.get();
  const int result = next != nullptr ? next(message) : level++;
  if (Thread* thread = thread_for(wire::kRoctx)) push_range(*thread, kRoctxStack, message);
  return result;
}

GPUWHY_EXPORT int roctxRangePop() {
  if (Thread* thread = thread_for(wire::kRoctx)) pop_range(*thread, kRoctxStack);
  if (auto* next = next_pop.get()) return next();
  return level == 0 ? -1 : --level;
}

GPUWHY_EXPORT uint64_t roctxRangeStartA(const char* message) {
  auto* next = next_start.get();
  const uint64_t id = next != nullptr ? next(message) : wire::add(last_own_id, 1) + 1;
  if (Thread* thread = thread_for(wire::kRoctx)) {
    if (StartedRange* entry = take_entry(id, 0, id)) {
      entry->our_id = begin_range(thread, message);
    } else if (recording()) {
      count_over_limit();
    }
  }
  return id;
}

GPUWHY_EXPORT void roctxRangeStop(uint64_t id) {
  if (StartedRange* entry = id != 0 ? take_entry(id, id, id) : nullptr) {
    end_range(thread_for(wire::kRoctx), entry->our_id);
    wire::store(entry->their_id, 0);
  }
  if (auto* next = next_stop.get()) next(id);
}

}  // namespace gpuwhy::agent
