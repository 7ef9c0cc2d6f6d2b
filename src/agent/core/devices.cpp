#include "agent/core/devices.h"

namespace gpuwhy::agent {

uint16_t add_device(const wire::Device& device) {
  const Locked locked(process.device_lock);
  wire::Facts& facts = process.facts();
  const uint32_t count = facts.device_count;
  if (count >= wire::kMostDevices) return kNoDevice;
  wire::store_words<uint32_t>(facts.devices[count], device);
  wire::store(facts.device_count, count + 1);
  return count;
}

void redescribe_device(uint16_t index, const wire::Device& device) {
  const Locked locked(process.device_lock);
  if (index < wire::kMostDevices) wire::store_words<uint32_t>(process.facts().devices[index], device);
}

void spell_uuid(const char* prefix, const unsigned char* bytes, wire::Device& into) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  Text text;
  text << prefix;
  for (int i = 0; i < 16; ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) text << "-";
    text << std::string_view(&kDigits[bytes[i] >> 4], 1) << std::string_view(&kDigits[bytes[i] & 15], 1);
  }
  copy_text(into.uuid, text.view());
}

}  // namespace gpuwhy::agent
