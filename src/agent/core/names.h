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

// `domain` may be null. Otherwise the name becomes "domain:name".
inline NameRef intern(Thread& thread, const char* name, const char* domain, NameUse use) {
  const auto address = reinterpret_cast<uintptr_t>(name);
  CachedName& cached = thread.names[(address * 0x9E3779B97F4A7C15 >> 40) % Thread::kCachedNames];
  if (cached.address == name && cached.domain == domain && strcmp(name, cached.text) == 0) [[likely]] {
    return {cached.id, cached.selected};
  }
  return look_up_name(cached, name, domain, use);
}

// For kernels and calls. kNoName, with the loss counted, if there is no room.
inline wire::NameId intern_essential(Thread& thread, const char* name) {
  const wire::NameId id = intern(thread, name, nullptr, NameUse::essential).id;
  if (id != wire::kInlineName) [[likely]]
    return id;
  wire::add(process.facts().names_lost, 1);
  return wire::kNoName;
}

// Writes as much of "domain:name" as fits, with a NUL. Returns its length.
size_t spell_name(char* into, size_t room, const char* name, const char* domain);

}  // namespace gpuwhy::agent
