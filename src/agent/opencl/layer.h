// The agent as a layer of the OpenCL loader (OPENCL_LAYERS).
#pragma once

#include <CL/cl_layer.h>

#include <tuple>
#include <utility>

#include "agent/core/names.h"

namespace gpuwhy::agent::opencl {

extern cl_icd_dispatch next;   // the layer or runtime beneath us
extern cl_icd_dispatch hooks;  // what the loader calls

void install_call_hooks();
void install_queue_hooks();
void install_enqueue_hooks();

// Leaves alone an entry that the loader does not have.
template <class Function>
void hook(Function cl_icd_dispatch::*entry, Function function) {
  if (next.*entry != nullptr) hooks.*entry = function;
}

// One call into the runtime. While it lasts, it stands in the thread's slot as open work.
class TracedCall {
 public:
  explicit TracedCall(const char* name) : thread_(thread_for(wire::kOpenCl)) {
    if (thread_ != nullptr && !recording()) thread_ = nullptr;
    if (thread_ != nullptr) name_ = intern_essential(*thread_, name);
  }

  // Null while recording is off.
  Thread* thread() const { return thread_; }
  uint64_t start() const { return start_; }
  uint64_t end() const { return end_; }

  template <class Function>
  auto run(Function function) {
    if (thread_ == nullptr) return function();
    // A callback of the program's can make calls inside this one.
    wire::Slot& slot = *thread_->slot;
    const wire::NameId outer = slot.call;
    const uint64_t outer_start = slot.call_start;
    start_ = ticks();
    wire::store(slot.call_start, start_);
    wire::store(slot.call, name_);
    const auto result = function();
    end_ = std::max(ticks(), start_);
    wire::store(slot.call, outer);
    wire::store(slot.call_start, outer_start);
    return result;
  }

  void record(cl_int status, wire::CallKind kind, uint32_t stream = 0, uint64_t correlation = 0) const {
    using wire::Head;
    using wire::RecordType;
    if (thread_ == nullptr) return;
    if (status == CL_SUCCESS && kind == wire::CallKind::other && end_ - start_ <= UINT32_MAX) {
      write(*thread_, wire::Point{Head::of(RecordType::short_call, name_, end_ - start_), start_});
    } else {
      write(*thread_,
            wire::Call{Head::of(RecordType::call, name_, status), start_, end_, correlation, stream, kind});
    }
  }

 private:
  Thread* thread_;
  wire::NameId name_ = wire::kNoName;
  uint64_t start_ = 0;
  uint64_t end_ = 0;
};

// Calls `function`. OpenCL returns a status, or else an object and the status through a last argument.
template <class Result, class... Arguments>
Result call_with_status(cl_int& status, Result (*function)(Arguments...), Arguments... arguments) {
  if constexpr (std::is_same_v<Result, cl_int>) {
    return status = function(arguments...);
  } else {
    std::tuple<Arguments...> all(arguments...);
    auto& last = std::get<sizeof...(Arguments) - 1>(all);
    cl_int* theirs = nullptr;
    if constexpr (std::is_same_v<decltype(last), cl_int*&>) theirs = std::exchange(last, &status);
    status = CL_SUCCESS;
    const Result result = std::apply(function, all);
    if (theirs != nullptr) *theirs = status;
    return result;
  }
}

}  // namespace gpuwhy::agent::opencl
