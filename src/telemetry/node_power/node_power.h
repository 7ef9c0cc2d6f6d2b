// Power sensors outside the GPUs.
#pragma once

#include "telemetry/backend.h"

namespace gpuwhy::telemetry {

struct OpenSensor {
  NodeSensor info;
  std::unique_ptr<Device> device;
  bool energy_only = false;
};

struct NodePower {
  std::vector<OpenSensor> sensors;
  std::vector<Search> searches;
};

NodePower discover_node_power(const std::string& sysroot);

}  // namespace gpuwhy::telemetry
