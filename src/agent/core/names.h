// Names are copied once into the segment, and records carry only their place there.
#pragma once

#include "agent/core/thread.h"

namespace gpuwhy::agent {

constexpr size_t kNameIndexBytes = size_t{65536} * sizeof(uint32_t);
constexpr size_t kLongestName = 16000;

struct NameRef {
  wire::NameId id;  // kInlineName if there is no room for it
  bool selected;    // by --region
};

// Programs can make up range names without end, so those get only part of the room.
enum class NameUse { range, essential };

NameRef look_up_name(CachedName& cached, const char* name, const char* domain, NameUse use);

template <class Word>
bool same_word(const char* a, const char* b) {
  return memcmp(a, b, sizeof(Word)) == 0;
}

// A call to strcmp would cost as much as all else on the hot path.
inline bool same_bytes(const char* a, const char* b, size_t count) {
  if (count < 4) return a[0] == b[0] && a[count / 2] == b[count / 2] && a[count - 1] == b[count - 1];
  if (count < 8) return same_word<uint32_t>(a, b) && same_word<uint32_t>(a + count - 4, b + count - 4);
  for (size_t at = 0; at < count - 8; at += 8) {
    if (!same_word<uint64_t>(a + at, b + at)) return false;
  }
  return same_word<uint64_t>(a + count - 8, b + count - 8);
}

inline CachedName& cache_entry(Thread& thread, const char* name) {
  return thread
      .names[reinterpret_cast<uintptr_t>(name) * 0x9E3779B97F4A7C15 >> (64 - Thread::kCachedNameBits)];
}

inline bool holds(const CachedName& cached, const char* name, const char* domain) {
  return cached.address == name && cached.domain == domain && same_bytes(name, cached.text, cached.bytes);
}

// `domain` may be null. Otherwise the name becomes "domain:name".
inline NameRef intern(Thread& thread, const char* name, const char* domain, NameUse use) {
  CachedName& cached = cache_entry(thread, name);
  if (holds(cached, name, domain)) [[likely]] {
    return {cached.id, cached.selected};
  }
  return look_up_name(cached, name, domain, use);
}

// For kernels and calls. kNoName, with the loss counted, if there is no room.
inline wire::NameId intern_essential(Thread& thread, const char* name) {
  const wire::NameId id = intern(thread, name, nullptr, NameUse::essential).id;
  if (id != wire::kInlineName) [[likely]] {
    return id;
  }
  wire::add(process.facts().names_lost, 1);
  return wire::kNoName;
}

// Writes as much of "domain:name" as fits, with a NUL. Returns its length.
size_t spell_name(char* into, size_t room, const char* name, const char* domain);

}  // namespace gpuwhy::agent
