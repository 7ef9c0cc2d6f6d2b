// The agent as a layer of the OpenCL loader (OPENCL_LAYERS).
#pragma once

#include <CL/cl_layer.h>

#include <tuple>
#include <utility>

#include "agent/core/traced_call.h"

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
