// Where a hooked call goes on to. That depends on who calls: a process can hold two libraries with the same
// functions, each private to a Python module. So the answer is kept for each place that calls.
#pragma once

#include "agent/core/id_map.h"

namespace gpuwhy::agent {

struct Route {
  void* next;  // null if the process has no such function
  bool traced;
};

// Asked once for each place that calls.
using IsTraced = bool (*)(const char* name, const void* caller, const void* next);

extern IdMap<14> route_numbers;
extern Route routes[];

Route find_route(uint64_t key, const char* name, const void* caller, IsTraced is_traced);

// `name` must be a constant.
inline Route route_for(const char* name, const void* caller, IsTraced is_traced) {
  // One place can call many functions, through a pointer.
  const uint64_t key = reinterpret_cast<uintptr_t>(caller) ^ reinterpret_cast<uintptr_t>(name) << 46;
  if (const uint32_t number = route_numbers.find(key); number != 0) [[likely]] {
    return routes[number];
  }
  return find_route(key, name, caller, is_traced);
}

}  // namespace gpuwhy::agent
