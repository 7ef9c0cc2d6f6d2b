// OpenACC constructs become regions. All events come on the thread that meets the construct, `async` or not.
#include <dlfcn.h>

#include "agent/core/libraries.h"
#include "agent/core/ranges.h"
#include "agent/core/settings.h"
#include "agent/directives/operations.h"
#include "agent/directives/sites.h"
#include "agent/openacc/abi.h"

namespace gpuwhy::agent::openacc {
namespace {

using directives::Hardware;
using wire::Direction;
using wire::WorkKind;

GccThread* (*gcc_thread)() = nullptr;
uint32_t shortcuts[kLast / 2][kSerial + 1];

__thread uint16_t open_computes = 0;
__thread uint8_t open_other = 0;  // the start event of a data, update or wait region

Event start_of(Event event) {
  return static_cast<Event>(event & ~1);
}

const char* spelling_of(Event start, Construct parent) {
  switch (start) {
    case kEnterDataStart:
      return "acc enter data";
    case kExitDataStart:
      return "acc exit data";
    case kUpdateStart:
      return "acc update";
    case kWaitStart:
      return "acc wait";
    default:
      return parent == kKernels ? "acc kernels" : parent == kSerial ? "acc serial" : "acc parallel";
  }
}

// A runtime with a wider device type has a queue's number where we look for the file.
bool tells_source_line(const ProfInfo& info) {
  constexpr intptr_t kLowestAddress = 1 << 16;
  return info.valid_bytes >= static_cast<int>(offsetof(ProfInfo, line_no) + sizeof info.line_no) &&
         reinterpret_cast<intptr_t>(info.src_file) >= kLowestAddress && info.line_no > 0;
}

void open_region(Thread& thread, const ProfInfo& info, Construct parent) {
  const char* construct = spelling_of(info.event_type, parent);
  if (tells_source_line(info)) {
    return push_range(thread, kOpenAccStack, directives::name_line(construct, info.src_file, info.line_no));
  }
  // In libgomp, each pair of event and construct comes from one function.
  const bool one_path =
      wire::load(gcc_thread) != nullptr && parent >= 0 && parent <= kSerial && parent != kRuntimeApi;
  uint32_t* shortcut = one_path ? &shortcuts[info.event_type / 2][parent] : nullptr;
  push_range(thread, kOpenAccStack, directives::name_caller(construct, shortcut));
}

void close_other(Thread& thread) {
  if (open_other != 0) pop_range(thread, kOpenAccStack);
  open_other = 0;
}

// Once a tool has registered, libgomp aborts if code that runs on the host for a compute construct meets
// another construct. Without a tool such a program works. The assertion is about these two pointers, which
// nothing else needs on the host, and which libgomp clears itself at the construct's end.
void allow_nested_constructs(const ProfInfo* info, const ApiInfo* api) {
  auto* get = wire::load(gcc_thread);
  GccThread* thread = get != nullptr && info->device_type == kDeviceHost ? get() : nullptr;
  if (thread == nullptr || thread->prof_info != info || thread->api_info != api) return;
  thread->prof_info = nullptr;
  thread->api_info = nullptr;
}

void on_compute(ProfInfo* info, EventInfo* event, ApiInfo* api) {
  const bool starts = info->event_type == kComputeConstructStart;
  if (starts) allow_nested_constructs(info, api);
  Thread* thread = thread_for(wire::kOpenAcc);
  if (thread == nullptr) return;
  close_other(*thread);
  if (starts) {
    ++open_computes;
    open_region(*thread, *info, event->parent_construct);
  } else if (open_computes > 0) {
    --open_computes;
    pop_range(*thread, kOpenAccStack);
  }
}

// Data movement and waits within a construct are part of it.
void on_other(ProfInfo* info, EventInfo* event, ApiInfo* /*api*/) {
  Thread* thread = open_computes == 0 ? thread_for(wire::kOpenAcc) : nullptr;
  if (thread == nullptr) return;
  const Event start = start_of(info->event_type);
  if (open_other == start) close_other(*thread);
  if (open_other == 0 && info->event_type == start) {
    open_other = start;
    open_region(*thread, *info, event->parent_construct);
  }
}

// On the host, nothing is launched or copied.
bool is_ours_to_record(const ProfInfo& info, const ApiInfo* api) {
  Hardware hardware = Hardware::unknown;
  if (wire::load(gcc_thread) != nullptr && info.device_type == kGccDeviceRadeon) hardware = Hardware::amd;
  if (api != nullptr && api->device_api == kDeviceApiCuda) hardware = Hardware::nvidia;
  return info.device_type != kDeviceHost && !directives::has_vendor_tracer(hardware);
}

directives::Operation operation_of(Event start, const EventInfo& event) {
  if (start == kEnqueueLaunchStart) return {"acc launch", or_empty(event.name), WorkKind::kernel};
  const bool up = start == kEnqueueUploadStart;
  const char* call = up ? "acc copy to device" : "acc copy from device";
  return {call, call, WorkKind::copy, up ? Direction::h2d : Direction::d2h,
          static_cast<int64_t>(event.bytes)};
}

void on_enqueue(ProfInfo* info, EventInfo* event, ApiInfo* api) {
  Thread* thread = thread_for(wire::kOpenAcc);
  if (thread == nullptr) return;
  const Event start = start_of(info->event_type);
  const directives::Operation operation = operation_of(start, *event);
  const bool ours = is_ours_to_record(*info, api);
  if (info->event_type != start) {
    // A vendor's tracer can have started within the call.
    ours ? directives::end_operation(*thread, operation) : directives::end_call(*thread, operation.call);
  } else if (ours) {
    directives::begin_call(*thread, operation.call, wire::CallKind::launch,
                           std::max<int64_t>(operation.bytes, 0));
  }
}

void on_alloc(ProfInfo* info, EventInfo* event, ApiInfo* api) {
  if (Thread* thread = is_ours_to_record(*info, api) ? thread_for(wire::kOpenAcc) : nullptr) {
    directives::record_allocation(*thread, "acc alloc", static_cast<int64_t>(event->bytes));
  }
}

// Null unless `runtime_code` lies in libgomp, which may have been loaded with RTLD_LOCAL.
void* find_gcc_thread(const void* runtime_code) {
  Dl_info runtime{};
  void* library =
      dladdr(runtime_code, &runtime) != 0 ? dlopen(runtime.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (library == nullptr) return dlerror(), nullptr;
  void* function = find_symbol(library, "GOMP_PLUGIN_goacc_thread");
  dlclose(library);
  return function;
}

}  // namespace

// libgomp calls this in every process that loads it, OpenACC or not.
GPUWHY_EXPORT void gpuwhy_start_openacc(Register add) {
  const KeepErrno keep;
  // Cray's layouts differ, and its programs are traced through the HIP or CUDA calls beneath.
  if ((settings().sources & wire::kOpenAcc) == 0 || !loaded_library("libcrayacc").view().empty()) return;
  if (void* function = find_gcc_thread(reinterpret_cast<const void*>(add))) {
    wire::store(gcc_thread, reinterpret_cast<GccThread* (*)()>(function));
  }
  const auto add_pair = [&](Event start, Callback callback) {
    add(start, callback, 0);
    add(static_cast<Event>(start + 1), callback, 0);
  };
  add_pair(kComputeConstructStart, on_compute);
  for (const Event start : {kEnterDataStart, kExitDataStart, kUpdateStart, kWaitStart})
    add_pair(start, on_other);
  for (const Event start : {kEnqueueLaunchStart, kEnqueueUploadStart, kEnqueueDownloadStart})
    add_pair(start, on_enqueue);
  add(kAlloc, on_alloc, 0);
}

}  // namespace gpuwhy::agent::openacc
