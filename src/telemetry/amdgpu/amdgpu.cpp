#include "telemetry/backend.h"

namespace gpuwhy::telemetry {

Discovery discover_amdgpu(const Options& options) {
  return {.search = {"amdgpu", options.sysroot + "/sys/class/drm", "not read", Absence::no_driver}};
}

}  // namespace gpuwhy::telemetry
