// Kokkos 3.7 and later load the library that KOKKOS_TOOLS_LIBS names. Older ones read only
// KOKKOS_PROFILE_LIBRARY, which we cannot set: newer ones complain about it, and those before 3.4 would add
// fences. So a shared Kokkos 3.4 to 3.6 is handed the callbacks directly. A tool that it loads replaces them.
#include <cstdlib>

#include "agent/core/notices.h"
#include "agent/core/ranges.h"
#include "agent/core/settings.h"
#include "agent/kokkos/events.h"
#include "wire/directives.h"

namespace gpuwhy::agent::kokkos {

// Weak, so that they cost a process without Kokkos no search of ours. Most only tell the version.
#define KOKKOS_SYMBOL(name) asm(name) __attribute__((weak, visibility("default")))
bool is_initialized() KOKKOS_SYMBOL("_ZN6Kokkos14is_initializedEv");
void set_callbacks(EventSet events)
    KOKKOS_SYMBOL("_ZN6Kokkos5Tools12Experimental13set_callbacksE25Kokkos_Profiling_EventSet");
void before_4_0() KOKKOS_SYMBOL("_ZN6Kokkos10initializeENS_13InitArgumentsE");
void since_3_4() KOKKOS_SYMBOL("_ZN6Kokkos5Tools12Experimental4Impl18tool_invoked_fenceEj");
void since_3_7() KOKKOS_SYMBOL("_ZN6Kokkos10initializeERKNS_22InitializationSettingsE");
#undef KOKKOS_SYMBOL

namespace {

constexpr const char* kToolVariable = "KOKKOS_TOOLS_LIBS";
constexpr const char* kOldToolVariable = "KOKKOS_PROFILE_LIBRARY";

bool is_ours(const char* tool) {
  return tool != nullptr && std::string_view(tool).ends_with(wire::kDirectivesLibrary);
}

__attribute__((constructor)) void meet_kokkos() {
  if ((settings().sources & wire::kKokkos) == 0) return;
  const KeepErrno keep;
  const char* old_tool = getenv(kOldToolVariable);
  // A job script may have set the old variable since. Kokkos aborts if the two differ.
  if (old_tool != nullptr && !is_ours(old_tool) && is_ours(getenv(kToolVariable))) unsetenv(kToolVariable);
  if (is_initialized == nullptr || is_initialized()) return;

  const bool is_old = before_4_0 != nullptr && since_3_7 == nullptr;
  const char* tool = is_old || old_tool != nullptr ? old_tool : getenv(kToolVariable);
  if (is_ours(tool)) return;
  if (tool != nullptr && *tool != '\0') {
    notice(Text() << "Kokkos is not traced, because it takes one tool, and " << tool
                  << " has the place; run without it to see Kokkos's names");
  } else if (is_old && since_3_4 != nullptr && set_callbacks != nullptr) {
    set_callbacks(kEvents);
  } else if (is_old) {
    notice(
        "Kokkos is not traced, because before 3.4 it waits for the device around each kernel whenever a tool "
        "is "
        "loaded; build with a newer one to see its names");
  }
}

}  // namespace

GPUWHY_EXPORT const EventSet* gpuwhy_kokkos_events() {
  return &kEvents;
}

}  // namespace gpuwhy::agent::kokkos
