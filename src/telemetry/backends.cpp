#include "telemetry/backend.h"

namespace gpuwhy::telemetry {

std::span<const Backend> all_backends() {
  static constexpr Backend backends[] = {
      {"nvml", discover_nvml},
      {"amdgpu", discover_amdgpu},
  };
  return backends;
}

}  // namespace gpuwhy::telemetry
