#include "agent/nvtx/strings.h"

#include <bit>

#include "agent/core/ranges.h"

namespace gpuwhy::agent::nvtx {
namespace {

// All of this is lock-free, so that a fork at any moment leaves it usable.
constexpr uint32_t kTextBytes = 512 << 10;
constexpr uint32_t kIndexEntries = 32768;
constexpr uint32_t kMostProbes = 64;
constexpr const char* kNoRoom = "(too many registered names)";

char texts[kTextBytes];
uint32_t texts_used = 1;  // so that offset 0 can mean "none"
uint32_t text_index[kIndexEntries];
Domain domains[UINT8_MAX - kFirstNvtxDomainStack];

uint32_t append(std::string_view text) {
  uint32_t offset = 0;
  do {
    offset = wire::load(texts_used);
    if (text.size() >= kTextBytes - offset) return 0;
  } while (!wire::replace<uint32_t, uint32_t>(texts_used, offset, offset + text.size() + 1));
  memcpy(texts + offset, text.data(), text.size());
  return offset;
}

}  // namespace

Utf8::Utf8(const wchar_t* wide) {
  constexpr size_t kLongestSequence = 4;
  constexpr uint8_t kLead[] = {0, 0xC0, 0xE0, 0xF0};
  size_t length = 0;
  for (; wide != nullptr && *wide != 0 && length + kLongestSequence < sizeof text_; ++wide) {
    auto code = std::bit_cast<uint32_t>(*wide);
    if (code > 0x10FFFF) code = 0xFFFD;
    int following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    text_[length++] = static_cast<char>(kLead[following] | code >> 6 * following);
    while (following-- > 0) text_[length++] = static_cast<char>(0x80 | (code >> 6 * following & 0x3F));
  }
  text_[length] = '\0';
}

const char* register_string(const char* text) {
  const std::string_view wanted(or_empty(text), strnlen(or_empty(text), kLongestName));
  const uint32_t hash = hash_text(wanted);
  for (uint32_t probe = 0; probe < kMostProbes; ++probe) {
    uint32_t& entry = text_index[(hash + probe) % kIndexEntries];
    if (wire::load(entry) == 0) {
      const uint32_t offset = append(wanted);
      if (offset == 0) break;
      wire::replace(entry, 0U, offset);
    }
    if (const char* found = texts + wire::load(entry); wanted == found) return found;
  }
  return kNoRoom;
}

const Domain* create_domain(const char* name) {
  const char* registered = register_string(name);
  for (Domain& domain : domains) {
    wire::replace<const char*, const char*>(domain.name, nullptr, registered);
    if (wire::load(domain.name) != registered) continue;
    wire::store(domain.stack, kFirstNvtxDomainStack + (&domain - domains));
    return &domain;
  }
  return nullptr;
}

}  // namespace gpuwhy::agent::nvtx
