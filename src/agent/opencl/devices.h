#pragma once

#include "agent/opencl/layer.h"

namespace gpuwhy::agent::opencl {

// The device's place in the process's facts, where it is described on first use. The caller holds the
// queue table's lock. wire::kMostDevices if there are too many.
uint16_t device_index(cl_device_id device);

void forget_devices();

}  // namespace gpuwhy::agent::opencl
