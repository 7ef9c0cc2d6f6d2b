#pragma once

#include "wire/segment.h"

namespace gpuwhy::agent {

// A lock-free table from handles or addresses to small numbers. Neither may be 0, and no key is ever removed.
// As a global, it takes memory only where it is touched.
template <int Bits>
class IdMap {
 public:
  // 0 if it is not there.
  uint32_t find(uint64_t key) const {
    for (uint32_t probe = 0; probe < kMostProbes; ++probe) {
      const Entry& entry = entries_[place(key, probe)];
      const uint64_t held = wire::load(entry.key);
      if (held == key) return wire::load(entry.value);
      if (held == 0) break;
    }
    return 0;
  }

  // False if there is no room.
  bool set(uint64_t key, uint32_t value) {
    for (uint32_t probe = 0; probe < kMostProbes; ++probe) {
      Entry& entry = entries_[place(key, probe)];
      if (wire::load(entry.key) == 0) wire::replace(entry.key, uint64_t{0}, key);
      if (wire::load(entry.key) != key) continue;
      wire::store(entry.value, value);
      return true;
    }
    return false;
  }

 private:
  static constexpr uint32_t kMostProbes = 32;

  struct Entry {
    uint64_t key;
    uint32_t value;
  };

  static size_t place(uint64_t key, uint32_t probe) {
    return ((key * 0x9E3779B97F4A7C15 >> (64 - Bits)) + probe) % (size_t{1} << Bits);
  }

  Entry entries_[size_t{1} << Bits];
};

}  // namespace gpuwhy::agent
