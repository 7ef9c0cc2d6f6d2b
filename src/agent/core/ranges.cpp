#include "agent/core/ranges.h"

namespace gpuwhy::agent {
namespace {

using wire::Head;
using wire::RecordType;

constexpr size_t kInlineNameBytes = 256;

// The id of a begin_range() carries all that end_range() needs, so the agent keeps nothing for it.
constexpr uint64_t kRecordedBit = 1;
constexpr uint64_t kSelectedBit = 2;
constexpr uint64_t kIdStep = 4;
uint64_t next_range_id = kIdStep;

template <class Record>
bool write_named(Thread& thread, const Record& record, const char* name, const char* domain) {
  if (record.head.name() != wire::kInlineName) return write(thread, record);
  char text[kInlineNameBytes];
  return write_with_text(thread, record, {text, spell_name(text, sizeof text, name, domain)});
}

// The reader may be looking at a slot's text. `from` may overlap it from above.
void store_text(char* into, const char* from, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i) wire::store(into[i], from[i]);
}

// Frames need not end in order, so the texts of those that remain are moved together.
void release_inline_name(Thread& thread, uint16_t offset) {
  wire::Slot& slot = *thread.slot;
  const size_t bytes = strlen(slot.text + offset) + 1;
  store_text(slot.text + offset, slot.text + offset + bytes, thread.text_used - offset - bytes);
  thread.text_used -= bytes;
  for (uint32_t level = 0; level < slot.depth; ++level) {
    uint16_t& its_offset = slot.frames[level].text_offset;
    if (its_offset > offset) wire::store(its_offset, its_offset - bytes);
  }
}

void end_frame(Thread& thread, uint32_t level, uint64_t end) {
  wire::Slot& slot = *thread.slot;
  const wire::Frame frame = slot.frames[level];
  if (is_short(frame, end - frame.start)) {
    write(thread, short_range(frame, end - frame.start));
  } else if (frame.start != 0) {
    const wire::Span record{Head::of(RecordType::range, frame.name), frame.start, std::max(end, frame.start)};
    write_named(thread, record, slot.text + frame.text_offset, nullptr);
  }
  for (uint32_t above = level + 1; above < slot.depth; ++above) {
    wire::store_words<uint64_t>(slot.frames[above - 1], slot.frames[above]);
  }
  wire::store(slot.depth, slot.depth - 1);
  if (frame.name == wire::kInlineName) release_inline_name(thread, frame.text_offset);
  if (frame.selected != 0) leave_selected();
}

void keep_inline_name(Thread& thread, wire::Frame& frame, const char* name, const char* domain) {
  constexpr size_t kShortestUseful = 32;
  const size_t room = std::min(sizeof thread.slot->text - thread.text_used, kInlineNameBytes);
  if (room < kShortestUseful) {
    frame.name = wire::kNoName;
    if (frame.start != 0) wire::add(process.facts().names_lost, 1);
    return;
  }
  frame.text_offset = thread.text_used;
  char text[kInlineNameBytes];
  const size_t bytes = spell_name(text, room, name, domain) + 1;
  store_text(thread.slot->text + thread.text_used, text, bytes);
  thread.text_used += bytes;
}

}  // namespace

void push_any_range(Thread& thread, uint8_t stack, const char* name, const char* domain) {
  wire::Slot& slot = *thread.slot;
  if (slot.depth >= wire::kMostDepth) {
    ++thread.too_deep;
    if (recording()) count_over_limit();
    return;
  }
  wire::Frame frame{.stack = stack};
  if (recording() || process.selects_regions) {
    const NameRef interned = intern(thread, name, domain, NameUse::range);
    frame.name = interned.id;
    frame.selected = interned.selected;
    if (interned.selected) enter_selected(thread);
    if (recording()) frame.start = ticks();
    if (frame.name == wire::kInlineName) keep_inline_name(thread, frame, name, domain);
  }
  wire::store_words<uint64_t>(slot.frames[slot.depth], frame);
  wire::store(slot.depth, slot.depth + 1);
}

void pop_any_range(Thread& thread, uint8_t stack) {
  const uint64_t end = ticks();
  if (thread.too_deep > 0) {
    --thread.too_deep;
    return;
  }
  for (uint32_t level = std::min(thread.slot->depth, wire::kMostDepth); level-- > 0;) {
    if (thread.slot->frames[level].stack == stack) return end_frame(thread, level, end);
  }
}

void end_all_ranges(Thread& thread) {
  thread.too_deep = 0;
  const uint64_t end = ticks();
  for (uint32_t level = std::min(thread.slot->depth, wire::kMostDepth); level-- > 0;) {
    end_frame(thread, level, end);
  }
}

uint64_t begin_range(Thread* thread, const char* name, const char* domain) {
  uint64_t id = wire::add(next_range_id, kIdStep);
  if (thread == nullptr || !(recording() || process.selects_regions)) return id;
  const NameRef interned = intern(*thread, or_empty(name), domain, NameUse::range);
  if (interned.selected) {
    enter_selected(*thread);
    id |= kSelectedBit;
  }
  const wire::Edge record{Head::of(RecordType::begin, interned.id), id | kRecordedBit, ticks()};
  return recording() && write_named(*thread, record, or_empty(name), domain) ? record.id : id;
}

void end_range(Thread* thread, uint64_t id) {
  if (thread == nullptr) return;
  if ((id & kRecordedBit) != 0) {
    write(*thread, wire::Edge{Head::of(RecordType::end, wire::kNoName), id, ticks()});
  }
  if ((id & kSelectedBit) != 0) leave_selected();
}

void mark(Thread& thread, const char* name, const char* domain) {
  if (!recording()) return;
  const wire::NameId id = intern(thread, or_empty(name), domain, NameUse::range).id;
  write_named(thread, wire::Point{Head::of(RecordType::mark, id), ticks()}, or_empty(name), domain);
}

}  // namespace gpuwhy::agent
