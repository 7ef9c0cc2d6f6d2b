// Kokkos's kernels, copies and fences become regions, as do the program's own regions and sections.
#include "agent/kokkos/events.h"

#include "agent/core/notices.h"
#include "agent/core/ranges.h"
#include "agent/directives/operations.h"

namespace gpuwhy::agent::kokkos {
namespace {

using directives::Hardware;
using wire::Direction;
using wire::WorkKind;

constexpr const char* kLaunch = "Kokkos launch";
constexpr const char* kCopyToDevice = "Kokkos copy to device";
constexpr const char* kCopyFromDevice = "Kokkos copy from device";

struct ProfileSection {
  uint32_t taken;
  uint64_t range;  // 0 unless it is running
  char name[112];
};

constexpr uint32_t kMostSections = 1024;
ProfileSection sections[kMostSections];

void init(int /*order*/, uint64_t version, uint32_t /*device_count*/, void* /*devices*/) {
  if (version < kFirstVersionWithSettings) {
    notice(
        "Kokkos before 3.4 waits for the device around each kernel whenever a tool is loaded, which slows "
        "the "
        "program; unset KOKKOS_PROFILE_LIBRARY for a true picture");
  }
}

// Null unless this is a GPU's work that nobody else records. Host spaces have no device, and those built on
// OpenMP or OpenACC are left to these.
Thread* thread_for_gpu(bool cuda, bool hip) {
  const bool uncovered =
      (cuda || hip) && !directives::has_vendor_tracer(cuda ? Hardware::nvidia : Hardware::amd);
  return uncovered ? thread_for(wire::kKokkos) : nullptr;
}

void push_region(const char* name) {
  if (Thread* thread = thread_for(wire::kKokkos)) push_range(*thread, kKokkosStack, name);
}

void pop_region() {
  if (Thread* thread = thread_for(wire::kKokkos)) pop_range(*thread, kKokkosStack);
}

void push_construct(const char* construct, const char* name) {
  push_region((Text() << construct << or_empty(name)).c_str());
}

void begin_kernel(const char* construct, const char* name, uint32_t space, uint64_t* id) {
  push_construct(construct, name);
  const uint32_t type = space >> kSpaceTypeShift;
  Thread* thread = thread_for_gpu(type == kCudaSpaceType, type == kHipSpaceType);
  if (thread != nullptr) directives::begin_call(*thread, kLaunch, wire::CallKind::launch);
  *id = thread != nullptr ? 1 : 0;
}

void end_kernel(uint64_t id) {
  if (Thread* thread = id != 0 ? thread_for(wire::kKokkos) : nullptr) {
    directives::end_operation(*thread, {kLaunch, kLaunch, WorkKind::kernel});
  }
  pop_region();
}

std::string_view name_of(const Space& space) {
  return {space.name, strnlen(space.name, sizeof space.name)};
}

bool is_host(std::string_view space) {
  return space == "Host" || space.ends_with("HostPinned");
}

// Only a copy between host and device is sure to be one transfer. Others may be kernels, and are seen as
// such.
void begin_deep_copy(Space to, const char* to_label, const void* /*to_address*/, Space from,
                     const char* from_label, const void* /*from_address*/, uint64_t bytes) {
  push_region(
      (Text() << "Kokkos deep_copy: " << or_empty(to_label) << " <- " << or_empty(from_label)).c_str());
  const bool up = is_host(name_of(from));
  const bool fills = std::string_view(or_empty(from_label)) == "Scalar";
  if (up == is_host(name_of(to)) || fills || bytes == 0) return;
  const std::string_view device = name_of(up ? to : from);
  if (Thread* thread = thread_for_gpu(device.starts_with("Cuda"), device.starts_with("HIP"))) {
    directives::begin_call(*thread, up ? kCopyToDevice : kCopyFromDevice, wire::CallKind::launch,
                           static_cast<int64_t>(bytes));
  }
}

void end_deep_copy() {
  if (Thread* thread = thread_for(wire::kKokkos)) {
    directives::end_operation(*thread, {kCopyToDevice, kCopyToDevice, WorkKind::copy, Direction::h2d});
    directives::end_operation(*thread, {kCopyFromDevice, kCopyFromDevice, WorkKind::copy, Direction::d2h});
  }
  pop_region();
}

void allocate_data(Space space, const char* /*label*/, const void* /*address*/, uint64_t bytes) {
  const std::string_view name = name_of(space);
  Thread* thread = name == "Host" ? thread_for(wire::kKokkos)
                                  : thread_for_gpu(name.starts_with("Cuda"), name.starts_with("HIP"));
  if (thread == nullptr) return;
  directives::record_allocation(*thread, (Text() << "Kokkos alloc: " << name).c_str(),
                                static_cast<int64_t>(bytes));
}

// Gives kMostSections if all are taken.
void create_section(const char* name, uint32_t* id) {
  *id = 0;
  while (*id < kMostSections && !wire::replace(sections[*id].taken, 0U, 1U)) ++*id;
  if (*id < kMostSections) copy_text(sections[*id].name, or_empty(name));
}

void stop_section(uint32_t id) {
  const uint64_t range = id < kMostSections ? wire::load(sections[id].range) : 0;
  if (range != 0 && wire::replace(sections[id].range, range, uint64_t{0}))
    end_range(thread_for(wire::kKokkos), range);
}

void start_section(uint32_t id) {
  Thread* thread = thread_for(wire::kKokkos);
  if (thread == nullptr) return;
  if (id >= kMostSections) {
    if (recording()) count_over_limit();
    return;
  }
  stop_section(id);
  wire::store(sections[id].range, begin_range(thread, sections[id].name));
}

void destroy_section(uint32_t id) {
  stop_section(id);
  if (id < kMostSections) wire::store(sections[id].taken, 0);
}

void profile_event(const char* name) {
  if (Thread* thread = thread_for(wire::kKokkos)) mark(*thread, name);
}

}  // namespace

constinit const EventSet kEvents{
    .init = init,
    .begin_parallel_for = [](auto... all) { begin_kernel("Kokkos parallel_for: ", all...); },
    .end_parallel_for = end_kernel,
    .begin_parallel_reduce = [](auto... all) { begin_kernel("Kokkos parallel_reduce: ", all...); },
    .end_parallel_reduce = end_kernel,
    .begin_parallel_scan = [](auto... all) { begin_kernel("Kokkos parallel_scan: ", all...); },
    .end_parallel_scan = end_kernel,
    .push_region = push_region,
    .pop_region = pop_region,
    .allocate_data = allocate_data,
    .create_profile_section = create_section,
    .start_profile_section = start_section,
    .stop_profile_section = stop_section,
    .destroy_profile_section = destroy_section,
    .profile_event = profile_event,
    .begin_deep_copy = begin_deep_copy,
    .end_deep_copy = end_deep_copy,
    .begin_fence = [](const char* name, uint32_t, uint64_t*) { push_construct("Kokkos fence: ", name); },
    .end_fence = [](uint64_t) { pop_region(); },
    .request_tool_settings = decline_fences};

}  // namespace gpuwhy::agent::kokkos
