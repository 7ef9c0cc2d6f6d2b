// Reads one NVIDIA GPU or MIG instance.
#pragma once

#include "telemetry/backend.h"
#include "telemetry/nvml/abi.h"

namespace gpuwhy::telemetry::nvml {

Absence absence_of(Status status);

struct Target {
  std::shared_ptr<const Library> library;
  Handle gpu = nullptr;
  bool split = false;         // the GPU is in MIG mode
  Handle instance = nullptr;  // null for the whole GPU
  unsigned instance_id = 0;
  bool instant_power = false;
};

bool has_instant_power(const Library& library, Handle gpu);
std::unique_ptr<Device> make_device(const Target& target);

}  // namespace gpuwhy::telemetry::nvml
