// The library that ACC_PROFLIB and KOKKOS_TOOLS_LIBS name. It only passes calls on to the agent. The agent
// cannot export these names itself: being preloaded, it would take the place of a user's tool.
#include <dlfcn.h>

#include <cstdlib>

#include "agent/core/system.h"
#include "agent/kokkos/abi.h"
#include "agent/openacc/abi.h"
#include "wire/variables.h"

// A statically linked libgomp loads this library too, and its program would crash if that brought in another
// release of glibc. So it names no library, and in such a program these are null.
#pragma weak __errno_location
#pragma weak dlerror
#pragma weak dlopen
#pragma weak dlsym
#pragma weak secure_getenv
asm(".weak memcpy");  // an unoptimised build may call it

namespace gpuwhy::agent {
namespace {

using kokkos::EventSet;
using kokkos::Space;

template <class Function>
Function* from_agent(const char* name) {
  if (&dlopen == nullptr) return nullptr;
  const KeepErrno keep;
  const char* path = secure_getenv(wire::kAgentVariable);
  if (path == nullptr || *path == '\0') return nullptr;
  // libgomp calls from its constructor. Opening a preloaded agent would run the agent's ahead of their turn,
  // and through them those of the program's libraries.
  void* function = dlsym(RTLD_DEFAULT, name);
  void* agent = function == nullptr ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (agent != nullptr) function = dlsym(agent, name);
  if (function == nullptr) dlerror();
  return reinterpret_cast<Function*>(function);
}

const EventSet* events = nullptr;

template <class Member, class... Arguments>
void pass_on(Member member, Arguments... arguments) {
  if (events != nullptr) (events->*member)(arguments...);
}

}  // namespace

GPUWHY_EXPORT void acc_register_library(openacc::Register add, openacc::Register /*remove*/,
                                        void* /*look_up*/) {
  if (auto* start = from_agent<void(openacc::Register)>("gpuwhy_start_openacc")) start(add);
}

GPUWHY_EXPORT void kokkosp_init_library(int order, uint64_t version, uint32_t device_count, void* devices) {
  if (auto* get = from_agent<const EventSet*()>("gpuwhy_kokkos_events")) events = get();
  pass_on(&EventSet::init, order, version, device_count, devices);
}

// Answered here, so that there are no fences even if the agent is out of reach.
GPUWHY_EXPORT void kokkosp_request_tool_settings(uint32_t count, kokkos::ToolSettings* settings) {
  kokkos::decline_fences(count, settings);
}

GPUWHY_EXPORT void kokkosp_begin_parallel_for(const char* name, uint32_t space, uint64_t* id) {
  pass_on(&EventSet::begin_parallel_for, name, space, id);
}

GPUWHY_EXPORT void kokkosp_end_parallel_for(uint64_t id) {
  pass_on(&EventSet::end_parallel_for, id);
}

GPUWHY_EXPORT void kokkosp_begin_parallel_reduce(const char* name, uint32_t space, uint64_t* id) {
  pass_on(&EventSet::begin_parallel_reduce, name, space, id);
}

GPUWHY_EXPORT void kokkosp_end_parallel_reduce(uint64_t id) {
  pass_on(&EventSet::end_parallel_reduce, id);
}

GPUWHY_EXPORT void kokkosp_begin_parallel_scan(const char* name, uint32_t space, uint64_t* id) {
  pass_on(&EventSet::begin_parallel_scan, name, space, id);
}

GPUWHY_EXPORT void kokkosp_end_parallel_scan(uint64_t id) {
  pass_on(&EventSet::end_parallel_scan, id);
}

GPUWHY_EXPORT void kokkosp_push_profile_region(const char* name) {
  pass_on(&EventSet::push_region, name);
}

GPUWHY_EXPORT void kokkosp_pop_profile_region() {
  pass_on(&EventSet::pop_region);
}

GPUWHY_EXPORT void kokkosp_allocate_data(Space space, const char* label, const void* address,
                                         uint64_t bytes) {
  pass_on(&EventSet::allocate_data, space, label, address, bytes);
}

GPUWHY_EXPORT void kokkosp_create_profile_section(const char* name, uint32_t* id) {
  pass_on(&EventSet::create_profile_section, name, id);
}

GPUWHY_EXPORT void kokkosp_start_profile_section(uint32_t id) {
  pass_on(&EventSet::start_profile_section, id);
}

GPUWHY_EXPORT void kokkosp_stop_profile_section(uint32_t id) {
  pass_on(&EventSet::stop_profile_section, id);
}

GPUWHY_EXPORT void kokkosp_destroy_profile_section(uint32_t id) {
  pass_on(&EventSet::destroy_profile_section, id);
}

GPUWHY_EXPORT void kokkosp_profile_event(const char* name) {
  pass_on(&EventSet::profile_event, name);
}

GPUWHY_EXPORT void kokkosp_begin_deep_copy(Space to, const char* to_label, const void* to_address, Space from,
                                           const char* from_label, const void* from_address, uint64_t bytes) {
  pass_on(&EventSet::begin_deep_copy, to, to_label, to_address, from, from_label, from_address, bytes);
}

GPUWHY_EXPORT void kokkosp_end_deep_copy() {
  pass_on(&EventSet::end_deep_copy);
}

GPUWHY_EXPORT void kokkosp_begin_fence(const char* name, uint32_t space, uint64_t* id) {
  pass_on(&EventSet::begin_fence, name, space, id);
}

GPUWHY_EXPORT void kokkosp_end_fence(uint64_t id) {
  pass_on(&EventSet::end_fence, id);
}

}  // namespace gpuwhy::agent
