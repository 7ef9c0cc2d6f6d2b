#include "agent/interpose/route.h"

#include "agent/core/libraries.h"
#include "agent/interpose/objects.h"
#include "agent/interpose/weak_references.h"

namespace gpuwhy::agent {
namespace {

constexpr uint32_t kMostRoutes = 2048;

IdMap<12> known_routes;
uint32_t routes_used = 0;
int last_object_at_start = INT32_MAX;

__attribute__((constructor)) void count_objects_at_start() {
  static int last = 0;
  find_object(0, [](const Object& object) { return (last = object.index) < 0; });
  wire::store(last_object_at_start, last);
}

void* next_for(const char* name, const void* caller, const Object& calling) {
  void* next = find_next(name, caller);
  // A library that came later, with RTLD_GLOBAL, was not there when the caller was bound.
  if (object_at(next).index > std::max(calling.index, wire::load(last_object_at_start))) {
    if (void* own = calling.find(name)) {
      keep_loaded(own);
      return own;
    }
  }
  return next;
}

// 0 if there is no room.
uint32_t number_of(Route route) {
  const uint64_t key = reinterpret_cast<uintptr_t>(route.next) * 2 + (route.traced ? 1 : 0);
  if (const uint32_t known = known_routes.find(key)) return known;
  if (wire::load(routes_used) >= kMostRoutes) return 0;
  const uint32_t number = wire::add(routes_used, 1) + 1;
  if (number >= kMostRoutes) return 0;
  routes[number] = route;
  known_routes.set(key, number);
  return number;
}

}  // namespace

IdMap<14> route_numbers;
Route routes[kMostRoutes];

Route find_route(uint64_t key, const char* name, const void* caller, IsTraced is_traced) {
  const KeepErrno keep;
  const Object calling = object_at(caller);
  unbind_weak_references(calling);
  Route route{next_for(name, caller, calling), false};
  if (route.next == nullptr) return route;
  route.traced = is_traced(name, caller, route.next);
  if (const uint32_t number = number_of(route)) route_numbers.set(key, number);
  return route;
}

}  // namespace gpuwhy::agent
