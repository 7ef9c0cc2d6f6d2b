// Named ranges, whichever API they come from. A range is recorded, whole, if recording was on when it began.
#pragma once

#include "agent/core/gate.h"
#include "agent/core/names.h"

namespace gpuwhy::agent {

// Pushes and pops pair up within one stack.
enum Stack : uint8_t { kRegionApiStack, kRoctxStack, kNvtxStack, kFirstNvtxDomainStack };

void keep_inline_name(Thread& thread, wire::Frame& frame, const char* name, const char* domain);
void pop_unusual_range(Thread& thread, uint8_t stack, uint64_t end);
void end_all_ranges(Thread& thread);

// A range that any thread may end. The id is never 0.
uint64_t begin_range(Thread* thread, const char* name, const char* domain = nullptr);
void end_range(Thread* thread, uint64_t id);

void mark(Thread& thread, const char* name, const char* domain = nullptr);

inline const char* or_empty(const char* name) {
  return name != nullptr ? name : "";
}

inline void push_range(Thread& thread, uint8_t stack, const char* name, const char* domain = nullptr) {
  wire::Slot& slot = *thread.slot;
  const uint32_t depth = slot.depth;
  if (depth >= wire::kMostDepth) [[unlikely]] {
    ++thread.too_deep;
    if (recording()) count_drop();
    return;
  }
  wire::Frame frame{0, wire::kNoName, 0, stack, 0};
  if (recording() || process.selects_regions) [[likely]] {
    const NameRef interned = intern(thread, or_empty(name), domain, NameUse::range);
    frame.name = interned.id;
    frame.selected = interned.selected;
    if (interned.selected) [[unlikely]]
      enter_selected(thread);
    if (recording()) [[likely]]
      frame.start = ticks();
  }
  slot.frames[depth] = frame;
  if (frame.name == wire::kInlineName) [[unlikely]]
    keep_inline_name(thread, slot.frames[depth], or_empty(name), domain);
  wire::store(slot.depth, depth + 1);
}

inline void pop_range(Thread& thread, uint8_t stack) {
  const uint64_t end = ticks();
  wire::Slot& slot = *thread.slot;
  const uint32_t top = slot.depth - 1;
  if (top < wire::kMostDepth && thread.too_deep == 0) [[likely]] {
    const wire::Frame& frame = slot.frames[top];
    const uint64_t duration = end - frame.start;
    if (frame.stack == stack && frame.selected == 0 && frame.name >= wire::kFirstName && frame.start != 0 &&
        duration <= UINT32_MAX) [[likely]] {
      write(thread,
            wire::Point{wire::Head::of(wire::RecordType::short_range, frame.name, duration), frame.start});
      wire::store(slot.depth, top);
      return;
    }
  }
  pop_unusual_range(thread, stack, end);
}

}  // namespace gpuwhy::agent
