// What an agent writes. An agent without a collector stores these as they are, so they are part of the
// recording format: add record types and enum values, but never change or renumber one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace gpuwhy::wire {

// A name's place in the segment's name area, in units of 8 bytes.
using NameId = uint32_t;
constexpr NameId kNoName = 0;
constexpr NameId kInlineName = 1;  // given by the `text` record just before
constexpr NameId kFirstName = 2;

enum class RecordType : uint8_t {
  thread = 1,   // Head; value is the id of the thread that the next records come from
  text,         // Head, then `value` bytes padded to 8: the text of `name`
  short_range,  // Point; value is the duration in ticks
  short_call,   // the same, for a call that succeeded, launched nothing and waited for nothing
  range,        // Span
  mark,         // Point
  begin,        // Edge: a range that any thread may end
  end,          // Edge
  call,         // Call
  launch,       // Launch
  completion,   // Completion
  unrecorded,   // Span: recording was off, or events were dropped
  open_range,   // Point: a range that had not ended when an agent wrote its own block
  open_call,    // Point
};

struct alignas(8) Head {
  uint32_t type_and_name;
  uint32_t value;

  static constexpr Head of(RecordType type, NameId name, uint32_t value = 0) {
    return {static_cast<uint32_t>(type) | name << 8, value};
  }
  RecordType type() const { return static_cast<RecordType>(type_and_name & 0xFF); }
  NameId name() const { return type_and_name >> 8; }
};

struct Point {
  Head head;
  uint64_t ticks;
};

struct Span {
  Head head;
  uint64_t start;
  uint64_t end;
};

struct Edge {
  Head head;
  uint64_t id;
  uint64_t ticks;
};

// These three have the values of their namesakes in the model.
enum class CallKind : uint8_t { other, launch, wait, compile };
enum class WorkKind : uint8_t { kernel, copy, fill };
enum class Direction : uint8_t { unknown, h2d, d2h, d2d, p2p, h2h };

constexpr int64_t kUnknownBytes = -1;

struct Call {
  Head head;  // value is the runtime's status code
  uint64_t start;
  uint64_t end;
  uint64_t correlation;  // shared with the work that it launched; 0 if none
  uint32_t stream;       // what it launched on or waited for; 0 if unknown
  CallKind kind;
};

// Work that was enqueued. It is open until its Completion arrives, perhaps from another thread.
struct Launch {
  Head head;  // value is the stream
  uint64_t correlation;
  uint64_t call_start;
  uint64_t call_end;
  int64_t bytes;
  uint32_t grid[3];  // in groups; 0 if the runtime chose
  uint32_t block[3];
  uint16_t device;
  WorkKind kind;
  Direction direction;
};

enum Outcome : uint32_t { kTimed, kUntimed, kFailed };

// Nanoseconds on the device's own clock. `queued` fell within the launching call, which ties the clocks.
struct Completion {
  Head head;  // value is an Outcome
  uint64_t correlation;
  uint64_t queued;
  uint64_t start;
  uint64_t end;
};

static_assert(sizeof(Point) == 16 && sizeof(Span) == 24 && sizeof(Edge) == 24 && sizeof(Call) == 40 &&
              sizeof(Launch) == 72 && sizeof(Completion) == 40);

constexpr size_t padded(size_t bytes) {
  return (bytes + 7) & ~size_t{7};
}

// 0 for a type that this version does not know.
inline size_t record_size(Head head) {
  switch (head.type()) {
    case RecordType::thread:
      return sizeof(Head);
    case RecordType::text:
      return sizeof(Head) + padded(head.value);
    case RecordType::short_range:
    case RecordType::short_call:
    case RecordType::mark:
    case RecordType::open_range:
    case RecordType::open_call:
      return sizeof(Point);
    case RecordType::range:
    case RecordType::unrecorded:
    case RecordType::begin:
    case RecordType::end:
      return sizeof(Span);
    case RecordType::call:
      return sizeof(Call);
    case RecordType::launch:
      return sizeof(Launch);
    case RecordType::completion:
      return sizeof(Completion);
  }
  return 0;
}

// Calls `visit(head, record bytes)` for each record. False if it met bytes that are no record.
template <class Visit>
bool for_each_record(std::string_view bytes, Visit visit) {
  while (bytes.size() >= sizeof(Head)) {
    Head head{};
    __builtin_memcpy(&head, bytes.data(), sizeof head);
    const size_t size = record_size(head);
    if (size == 0 || size > bytes.size()) return false;
    visit(head, std::string_view(bytes.data(), size));
    bytes.remove_prefix(size);
  }
  return bytes.empty();
}

}  // namespace gpuwhy::wire
