// One PCI function as the devices that programs get: itself, or its partitions.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "telemetry/amdgpu/kfd.h"
#include "telemetry/backend.h"

namespace gpuwhy::telemetry::amdgpu {

struct FoundNode {
  KfdNode kfd;
  uint32_t partition = 0;
  std::string uuid;
  std::string hidden_because;
};

// What sysfs tells of a GPU without asking the GPU.
struct FoundGpu {
  std::string sysroot;
  std::string folder;  // the PCI device's, with a final slash
  uint64_t device_id = 0;
  DeviceInfo info;
  std::vector<FoundNode> nodes;   // none if KFD lacks it, or keeps it from us
  bool has_denied_nodes = false;  // of any GPU in this machine
  std::string other_die;          // the PCI address of the rest of an MI250X
};

constexpr std::string_view kDeniedByCgroup = "a device cgroup denies it, so it is not this job's";

inline bool has_two_dies(uint64_t device_id) {
  return device_id == 0x7408 || device_id == 0x740C;
}

std::vector<OpenDevice> open_gpu(const FoundGpu& gpu);

}  // namespace gpuwhy::telemetry::amdgpu
