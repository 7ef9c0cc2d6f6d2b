// Named ranges, whichever API they come from. A range is recorded, whole, if recording was on when it began.
#pragma once

#include "agent/core/gate.h"
#include "agent/core/names.h"

namespace gpuwhy::agent {

// Pushes and pops pair up within one stack.
enum Stack : uint8_t {
  kRegionApiStack,
  kRoctxStack,
  kOpenMpStack,
  kOpenAccStack,
  kKokkosStack,
  kNvtxStack,
  kFirstNvtxDomainStack
};

void push_any_range(Thread& thread, uint8_t stack, const char* name, const char* domain);
void pop_any_range(Thread& thread, uint8_t stack);
void end_all_ranges(Thread& thread);

// A range that any thread may end. The id is never 0.
uint64_t begin_range(Thread* thread, const char* name, const char* domain = nullptr);
void end_range(Thread* thread, uint64_t id);

void mark(Thread& thread, const char* name, const char* domain = nullptr);

inline const char* or_empty(const char* name) {
  return name != nullptr ? name : "";
}

inline bool is_short(const wire::Frame& frame, uint64_t duration) {
  return frame.name >= wire::kFirstName && frame.start != 0 && duration <= UINT32_MAX;
}

inline wire::Point short_range(const wire::Frame& frame, uint64_t duration) {
  return {wire::Head::of(wire::RecordType::short_range, frame.name, duration), frame.start};
}

// These two handle the common case without making a call, and leave all others to the general functions.
inline void push_range(Thread& thread, uint8_t stack, const char* name, const char* domain = nullptr) {
  wire::Slot& slot = *thread.slot;
  const uint32_t depth = slot.depth;
  const CachedName& cached = cache_entry(thread, name);
  if (depth < wire::kMostDepth && process.use_counter && recording() && name != nullptr &&
      holds(cached, name, domain) && !cached.selected) [[likely]] {
    wire::store_words<uint64_t>(slot.frames[depth], {wire::read_ticks(true), cached.id, 0, stack, 0});
    return wire::store(slot.depth, depth + 1);
  }
  push_any_range(thread, stack, or_empty(name), domain);
}

inline void pop_range(Thread& thread, uint8_t stack) {
  wire::Slot& slot = *thread.slot;
  const uint32_t top = slot.depth - 1;
  if (top < wire::kMostDepth && process.use_counter && thread.too_deep == 0 &&
      has_room(thread, sizeof(wire::Point))) [[likely]] {
    const wire::Frame& frame = slot.frames[top];
    const uint64_t duration = wire::read_ticks(true) - frame.start;
    if (frame.stack == stack && frame.selected == 0 && is_short(frame, duration)) [[likely]] {
      put(thread, short_range(frame, duration));
      publish(thread);
      return wire::store(slot.depth, top);
    }
  }
  pop_any_range(thread, stack);
}

}  // namespace gpuwhy::agent
