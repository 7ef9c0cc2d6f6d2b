#pragma once

#include "wire/segment.h"

namespace gpuwhy::agent {

// A lock-free table of what we know about a library's handles. Those get reused, so entries can be erased.
// The library's own rules keep a handle from being freed while it is used.
template <class Value, int Bits>
class HandleMap {
 public:
  Value* find(uint64_t handle) {
    Entry* entry = entry_of(handle);
    return entry != nullptr ? &entry->value : nullptr;
  }

  // Null if there is no room.
  Value* add(uint64_t handle, const Value& value) {
    for (uint32_t probe = 0; probe < kMostProbes && is_handle(handle); ++probe) {
      Entry& entry = at(handle, probe);
      const uint64_t held = wire::load(entry.handle);
      if ((held != kEmpty && held != kErased) || !wire::replace(entry.handle, held, kFilling)) continue;
      entry.value = value;
      wire::store(entry.handle, handle);
      return &entry.value;
    }
    return nullptr;
  }

  // Two threads may both have added it.
  void erase(uint64_t handle) {
    while (Entry* entry = entry_of(handle)) wire::replace(entry->handle, handle, kErased);
  }

 private:
  static constexpr uint64_t kEmpty = 0;
  static constexpr uint64_t kErased = UINT64_MAX;
  static constexpr uint64_t kFilling = UINT64_MAX - 1;
  static constexpr uint32_t kMostProbes = 64;

  struct Entry {
    uint64_t handle;
    Value value;
  };

  static bool is_handle(uint64_t handle) { return handle != kEmpty && handle < kFilling; }

  Entry& at(uint64_t handle, uint32_t probe) {
    return entries_[((handle * 0x9E3779B97F4A7C15 >> (64 - Bits)) + probe) % (size_t{1} << Bits)];
  }

  Entry* entry_of(uint64_t handle) {
    for (uint32_t probe = 0; probe < kMostProbes; ++probe) {
      Entry& entry = at(handle, probe);
      const uint64_t held = wire::load(entry.handle);
      if (held == kEmpty) break;
      if (held == handle) return is_handle(handle) ? &entry : nullptr;
    }
    return nullptr;
  }

  Entry entries_[size_t{1} << Bits];
};

// For ids that every member of a communicator works out alike. Never 0.
inline uint64_t mix(uint64_t id, uint64_t more) {
  uint64_t mixed = (id ^ id >> 29) * 0xBF58476D1CE4E5B9 + more;
  mixed = (mixed ^ mixed >> 32) * 0x9E3779B97F4A7C15;
  return (mixed ^ mixed >> 31) | 1;
}

}  // namespace gpuwhy::agent
