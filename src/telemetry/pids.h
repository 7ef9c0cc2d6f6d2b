#pragma once

#include "telemetry/device.h"

namespace gpuwhy::telemetry {

// Fills in the id and name that each of a driver's processes has in our PID namespace.
void identify_processes(const std::string& sysroot, Vendor vendor, std::vector<GpuProcess>& processes);

}  // namespace gpuwhy::telemetry
