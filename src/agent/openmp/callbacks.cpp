// Target constructs become regions. One with `nowait` is a task, and all its callbacks come on the thread
// that runs the task, as do the vendor's calls beneath it.
#include "agent/openmp/callbacks.h"

#include "agent/core/ranges.h"
#include "agent/directives/operations.h"
#include "agent/directives/sites.h"
#include "agent/openmp/kernel_source.h"

namespace gpuwhy::agent::openmp {
namespace {

using directives::Hardware;
using wire::CallKind;
using wire::Direction;
using wire::WorkKind;

struct OffloadDevice {
  bool initialized;  // the host's own number never is
  Hardware hardware;
  uint16_t entry;  // 1 + its index among the process's devices; 0 until its first work
};

constexpr int kMostOffloadDevices = 256;
OffloadDevice devices[kMostOffloadDevices];
uint32_t listing_lock = 0;

// The construct that this thread is in. Target constructs do not nest.
__thread const char* open_construct = nullptr;
__thread int open_device = 0;

bool is_device(int number) {
  return number >= 0 && number < kMostOffloadDevices && wire::load(devices[number].initialized);
}

Hardware hardware_of(int number) {
  return is_device(number) ? devices[number].hardware : Hardware::unknown;
}

void forget_entries() {
  listing_lock = 0;
  for (OffloadDevice& device : devices) device.entry = 0;
}

// LLVM's host device is the only one that we know to finish its work within the call.
uint16_t host_device(int number) {
  if (hardware_of(number) != Hardware::host) return kNoDevice;
  uint16_t& entry = devices[number].entry;
  if (wire::load(entry) == 0) [[unlikely]] {
    const Locked locked(listing_lock);
    if (entry == 0) {
      wire::store(entry,
                  1 + add_device({.name = "OpenMP host device", .ordinal = static_cast<uint32_t>(number)}));
    }
  }
  return wire::load(entry) - 1;
}

void on_device_initialize(int number, const char* type, void* /*handle*/, LookUp /*look_up*/,
                          const char* /*documentation*/) {
  if (number < 0 || number >= kMostOffloadDevices || is_device(number)) return;
  const std::string_view text = or_empty(type);
  Hardware& hardware = devices[number].hardware;
  if (text.starts_with("generic-")) hardware = Hardware::host;
  if (text.find("sm_") != std::string_view::npos) hardware = Hardware::nvidia;
  if (text.find("gfx") != std::string_view::npos) hardware = Hardware::amd;
  wire::store(devices[number].initialized, true);
}

const char* spelling_of(Construct construct) {
  switch (construct & ~kNowait) {
    case kTargetEnterData:
      return "omp target enter data";
    case kTargetExitData:
      return "omp target exit data";
    case kTargetUpdate:
      return "omp target update";
    default:
      return "omp target";
  }
}

const char* name_of(Construct construct, const void* return_address) {
  const char* spelling = spelling_of(construct);
  const SourceLine source = (construct & ~kNowait) == kTarget ? take_kernel_source() : SourceLine{};
  if (source.line != 0) return directives::name_line(spelling, source.file, source.line);
  return directives::name_site(spelling, return_address);
}

void close_construct(Thread& thread) {
  if (open_construct != nullptr) pop_range(thread, kOpenMpStack);
  open_construct = nullptr;
}

void on_target(Construct construct, Endpoint endpoint, int device, Data* /*task*/, uint64_t /*id*/,
               const void* return_address) {
  Thread* thread = thread_for(wire::kOpenMp);
  if (thread == nullptr) return;
  if ((endpoint & kScopeBegin) != 0) {
    // The standard lets a target task end on another thread than it began on.
    close_construct(*thread);
    open_construct = name_of(construct, return_address);
    open_device = device;
    push_range(*thread, kOpenMpStack, open_construct);
  }
  if ((endpoint & kScopeEnd) != 0) close_construct(*thread);
}

void on_target_emi(Construct construct, Endpoint endpoint, int device, Data* task, Data* /*target_task*/,
                   Data* /*target*/, const void* return_address) {
  on_target(construct, endpoint, device, task, 0, return_address);
}

// A vendor's tracer can start within a call, so a call that has begun is ended in any case.
void record_call(Endpoint endpoint, int device, const char* call, CallKind kind, int64_t bytes) {
  Thread* thread = thread_for(wire::kOpenMp);
  if (thread == nullptr) return;
  if ((endpoint & kScopeBegin) != 0 && !directives::has_vendor_tracer(hardware_of(device))) {
    directives::begin_call(*thread, call, kind, bytes);
  }
  if ((endpoint & kScopeEnd) != 0) directives::end_call(*thread, call);
}

void record_work(Endpoint endpoint, int device, directives::Operation operation) {
  if ((endpoint & kScopeBegin) != 0) {
    record_call(kScopeBegin, device, operation.call, CallKind::launch, std::max<int64_t>(operation.bytes, 0));
  }
  Thread* thread = (endpoint & kScopeEnd) != 0 ? thread_for(wire::kOpenMp) : nullptr;
  if (thread == nullptr || thread->calls_under_way == 0) return;
  if (directives::has_vendor_tracer(hardware_of(device)))
    return directives::end_call(*thread, operation.call);
  operation.host_device = host_device(device);
  directives::end_operation(*thread, operation);
}

void record_copy(Endpoint endpoint, int from, int to, bool from_device, bool to_device, int64_t bytes) {
  if (!from_device && !to_device) return;
  const char* call = !from_device ? "omp copy to device"
                     : !to_device ? "omp copy from device"
                                  : "omp copy between devices";
  const Direction between = from == to ? Direction::d2d : Direction::p2p;
  const Direction direction = !from_device ? Direction::h2d : !to_device ? Direction::d2h : between;
  record_work(endpoint, from_device ? from : to, {call, call, WorkKind::copy, direction, bytes});
}

void on_data_operation(Endpoint endpoint, Data* /*target_task*/, Data* /*target*/, uint64_t* /*id*/,
                       DataOperation operation, void* /*from_address*/, int from, void* /*to_address*/,
                       int to, size_t size, const void* /*return_address*/) {
  const auto bytes = static_cast<int64_t>(size);
  switch (operation & ~kAsync) {
    case kAlloc:
      return record_call(endpoint, to, "omp alloc", CallKind::allocate, bytes);
    case kDelete:
      return record_call(endpoint, from, "omp free", CallKind::other, 0);
    // LLVM reports a copy between devices as one from a device.
    case kTransferToDevice:
      return record_copy(endpoint, from, to, is_device(from), true, bytes);
    case kTransferFromDevice:
      return record_copy(endpoint, from, to, true, is_device(to), bytes);
    case kTransfer:
    case kTransferRect:
      return record_copy(endpoint, from, to, is_device(from), is_device(to), bytes);
    case kMemset:
      return record_work(endpoint, to,
                         {"omp memset", "omp memset", WorkKind::fill, Direction::unknown, bytes});
    default:
      return;
  }
}

void on_submit(Endpoint endpoint, Data* /*target*/, uint64_t* /*id*/, unsigned /*teams*/) {
  const char* name = open_construct != nullptr ? open_construct : "omp target";
  record_work(endpoint, open_device, {"omp launch", name, WorkKind::kernel});
}

template <class Signature>
bool set_one(SetCallback set, Callback which, Signature* callback) {
  return set(which, reinterpret_cast<Function>(callback)) >= kSetSometimes;
}

}  // namespace

bool set_callbacks(SetCallback set) {
  call_after_fork(forget_entries);
  set_one<DeviceInitialize>(set, kDeviceInitializeCallback, on_device_initialize);
  // OpenMP 5.0 tells when constructs end, but not when their operations do.
  if (!set_one<TargetEmi>(set, kTargetEmiCallback, on_target_emi)) {
    return set_one<Target>(set, kTargetCallback, on_target);
  }
  set_one<TargetDataOpEmi>(set, kTargetDataOpEmiCallback, on_data_operation);
  set_one<TargetSubmitEmi>(set, kTargetSubmitEmiCallback, on_submit);
  return true;
}

}  // namespace gpuwhy::agent::openmp
