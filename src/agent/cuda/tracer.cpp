// The tracer's life. The driver starts it through CUDA_INJECTION64_PATH, and it ends with the program, or
// when the program wants CUPTI for itself.
#include <cstdlib>

#include "agent/core/libraries.h"
#include "agent/core/notices.h"
#include "agent/core/settings.h"
#include "agent/core/timer.h"
#include "agent/cuda/activity.h"
#include "agent/cuda/calls.h"
#include "agent/cuda/cupti.h"
#include "agent/cuda/devices.h"
#include "agent/gpu/runtime.h"

namespace gpuwhy::agent::cuda {
namespace {

constexpr int64_t kFlushPeriodNs = 250'000'000;
constexpr const char* kHowToChoose =
    "turn that profiler off for gpuwhy's full report, or run with --trace no-cuda";

enum Phase : uint32_t { kNotStarted, kStarting, kTracing, kEnding, kOver };
Phase phase = kNotStarted;
bool program_uses_cupti = false;
uint32_t flushing = 0;
int64_t next_flush_ns = 0;
void* subscriber = nullptr;
__thread bool in_own_call = false;

void end_early(const Text& why) {
  notice(Text() << "CUDA was traced for only part of the run: " << why.view());
  if (Thread* thread = thread_for(wire::kCuda))
    tally(*thread, wire::Tallied::work_unseen, wire::clock_ns(CLOCK_BOOTTIME));
}

void on_event(void* /*unused*/, Domain domain, uint32_t id, const void* details) {
  if (wire::load(phase) > kEnding || in_own_call) return;
  if (domain == kDriverApi || domain == kRuntimeApi)
    return on_call(domain, id, *static_cast<const CallbackData*>(details));
  if (domain == kResource && id == kContextCreated) enable_unified_memory();
  // CUPTI has shut itself down by now.
  if (domain == kState && id == kFatalError && wire::replace(phase, kTracing, kOver)) {
    end_early(Text() << "CUPTI failed with "
                     << describe(static_cast<Result>(static_cast<const StateData*>(details)->result)));
  }
}

void flush(bool last) {
  in_own_call = true;
  align_clocks();
  flush_activity(last);
  describe_new_devices();
  in_own_call = false;
}

void flush_for_the_last_time() {
  const uint32_t last_launch = last_kernel_launch();
  flush(true);
  wire::store(phase, kOver);
  if (!is_accounted_for(last_launch)) {
    notice(Text() << "CUPTI gave no record of the last kernel. If the program runs a profiler of its own, "
                  << kHowToChoose << "; otherwise " << cupti.path.view()
                  << " may be too old for this GPU or driver");
  } else if (Thread* thread = thread_for(wire::kCuda)) {
    tally(*thread, wire::Tallied::all_delivered, 0);
  }
}

void on_timer() {
  const Locked locked(flushing);
  if (wire::load(phase) == kEnding) return flush_for_the_last_time();
  if (wire::load(phase) != kTracing) return;
  const int64_t now = wire::clock_ns(CLOCK_BOOTTIME);
  if (now < next_flush_ns) {
    in_own_call = true;
    describe_new_devices();
    in_own_call = false;
    return;
  }
  next_flush_ns = now + kFlushPeriodNs;
  flush(false);
}

void finish() {
  constexpr int64_t kPatienceNs = 5 * wire::kNsPerSecond;
  if (is_attached() && wire::replace(phase, kTracing, kEnding)) run_now_on_timer(kFlushCuda, kPatienceNs);
}

// All our buffers must be back before the program's profiler starts taking them.
void yield_to_program() {
  wire::store(program_uses_cupti, true);
  if (!is_attached() || !wire::replace(phase, kTracing, kOver)) return;
  const KeepErrno keep;
  const Locked locked(flushing);
  disable_activity();
  flush(true);
  cupti.SetThreadIdType(kDefaultThreadIds);
  cupti.Unsubscribe(subscriber);
  gpu::claim(gpu::kNvidiaWork, false);
  end_early(
      Text()
      << "the program started a profiler of its own, such as torch.profiler, and CUPTI serves one at a time; "
      << kHowToChoose);
}

Text subscribe() {
  Text trouble;
  char rival[64] = {};
  // A profiler that we could not yield to shows this name in its error.
  SubscriberParameters parameters{sizeof parameters, "gpuwhy (avoid it with --trace no-cuda)", rival,
                                  sizeof rival - 1};
  Result result = cupti.Subscribe_v2 != nullptr
                      ? cupti.Subscribe_v2(&subscriber, on_event, nullptr, &parameters)
                      : kNotInitialized;
  if (result != kSuccess && result != kMultipleSubscribers)
    result = cupti.Subscribe(&subscriber, on_event, nullptr);
  if (result == kMultipleSubscribers) {
    return trouble << (rival[0] != '\0' ? rival : "another profiler or a debugger")
                   << " has CUPTI, which serves one at a time";
  }
  if (result == kSuccess) {
    result = enable_activity();
    if (result != kSuccess) cupti.Unsubscribe(subscriber);
  }
  if (result == kSuccess) return trouble;
  trouble << cupti.path.view() << " answered " << describe(result);
  return result == kInvalidDevice || result == kNotInitialized
             ? trouble << "; name one that is as new as the GPU, and no newer than the driver, in "
                       << wire::kCuptiVariable
             : trouble;
}

// Empty, or why CUDA is not traced.
Text start() {
  if (wire::load(program_uses_cupti))
    return Text() << "the program runs a profiler of its own, and CUPTI serves one at a time";
  Text trouble = load_cupti();
  if (trouble.view().empty()) trouble = subscribe();
  if (!trouble.view().empty() || thread_for(wire::kCuda) == nullptr) return trouble;
  align_clocks();
  find_device_queries();
  enable_calls(subscriber);
  cupti.EnableCallback(1, subscriber, kResource, kContextCreated);
  cupti.EnableCallback(1, subscriber, kState, kFatalError);
  gpu::claim(gpu::kNvidiaWork);
  // Neither CUDA nor CUPTI survives a fork.
  call_after_fork([] { phase = kOver; });
  // Registered after CUPTI's own handlers, so that it runs before them.
  atexit(finish);
  run_on_timer(kFlushCuda, on_timer);
  return trouble;
}

template <class... Arguments>
Result pass_on(const char* name, const void* caller, Arguments... arguments) {
  yield_to_program();
  auto* next = reinterpret_cast<Result (*)(Arguments...)>(find_next(name, caller));
  return next != nullptr ? next(arguments...) : kNotInitialized;
}

}  // namespace

GPUWHY_EXPORT int InitializeInjection() {
  if ((settings().sources & wire::kCuda) == 0 || !wire::replace(phase, kNotStarted, kStarting)) return 1;
  const KeepErrno keep;
  const bool attached = thread_for_any_source() != nullptr;
  const Text trouble = attached ? start() : Text();
  wire::store(phase, attached && trouble.view().empty() ? kTracing : kOver);
  if (!trouble.view().empty()) notice(Text() << "CUDA is not traced: " << trouble.view());
  return 1;
}

// A profiler begins with one of these, and finds ours because the agent is preloaded.
GPUWHY_EXPORT Result cuptiSubscribe(void** handle, Callback callback, void* data) {
  return pass_on(__func__, __builtin_return_address(0), handle, callback, data);
}

GPUWHY_EXPORT Result cuptiSubscribe_v2(void** handle, Callback callback, void* data,
                                       SubscriberParameters* parameters) {
  return pass_on(__func__, __builtin_return_address(0), handle, callback, data, parameters);
}

GPUWHY_EXPORT Result cuptiActivityRegisterTimestampCallback(uint64_t (*clock)()) {
  return pass_on(__func__, __builtin_return_address(0), clock);
}

GPUWHY_EXPORT Result cuptiActivitySetAttribute(uint32_t attribute, size_t* bytes, void* value) {
  return pass_on(__func__, __builtin_return_address(0), attribute, bytes, value);
}

GPUWHY_EXPORT Result cuptiActivityEnable(Kind kind) {
  return pass_on(__func__, __builtin_return_address(0), kind);
}

GPUWHY_EXPORT Result cuptiActivityRegisterCallbacks(BufferRequested requested, BufferCompleted completed) {
  return pass_on(__func__, __builtin_return_address(0), requested, completed);
}

}  // namespace gpuwhy::agent::cuda
