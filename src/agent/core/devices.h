// The process's list of devices, which all sources add to.
#pragma once

#include "agent/core/process.h"

namespace gpuwhy::agent {

constexpr uint16_t kNoDevice = wire::kMostDevices;

// Its index, or kNoDevice if there are too many. Call it once for each device, after attaching.
uint16_t add_device(const wire::Device& device);

// For a description that arrives after the device's first work.
void redescribe_device(uint16_t index, const wire::Device& device);

// "GPU-" and the 16 bytes in groups of 4, 2, 2, 2 and 6, as NVIDIA's tools spell them.
void spell_uuid(const char* prefix, const unsigned char* bytes, wire::Device& into);

}  // namespace gpuwhy::agent
