// The Kokkos Tools interface, as of Kokkos 3.4 to 5.
#pragma once

#include <cstdint>

namespace gpuwhy::agent::kokkos {

// Kokkos 3.4's. Earlier ones fence before and after each kernel whenever a tool is loaded.
constexpr uint64_t kFirstVersionWithSettings = 20210225;

// The top byte of an execution space's id.
constexpr int kSpaceTypeShift = 24;
constexpr uint32_t kCudaSpaceType = 2;
constexpr uint32_t kHipSpaceType = 3;

struct Space {
  char name[64];
};

struct ToolSettings {
  bool requires_global_fencing;
  bool padding[255];
};

using Begin = void (*)(const char* name, uint32_t space, uint64_t* id);
using End = void (*)(uint64_t id);
using Section = void (*)(uint32_t id);
using Unused = void (*)();

// Kokkos 3.4 to 3.6 are handed this by value.
struct EventSet {
  void (*init)(int order, uint64_t version, uint32_t device_count, void* devices);
  Unused finalize, parse_args, print_help;
  Begin begin_parallel_for;
  End end_parallel_for;
  Begin begin_parallel_reduce;
  End end_parallel_reduce;
  Begin begin_parallel_scan;
  End end_parallel_scan;
  void (*push_region)(const char* name);
  void (*pop_region)();
  void (*allocate_data)(Space space, const char* label, const void* address, uint64_t bytes);
  Unused deallocate_data;
  void (*create_profile_section)(const char* name, uint32_t* id);
  Section start_profile_section, stop_profile_section, destroy_profile_section;
  void (*profile_event)(const char* name);
  void (*begin_deep_copy)(Space to, const char* to_label, const void* to_address, Space from,
                          const char* from_label, const void* from_address, uint64_t bytes);
  void (*end_deep_copy)();
  Begin begin_fence;
  End end_fence;
  Unused sync_dual_view, modify_dual_view, declare_metadata, provide_tool_programming_interface;
  void (*request_tool_settings)(uint32_t count, ToolSettings* settings);
  Unused rest[247];
};

inline void decline_fences(uint32_t count, ToolSettings* settings) {
  if (count > 0) settings->requires_global_fencing = false;
}

}  // namespace gpuwhy::agent::kokkos
