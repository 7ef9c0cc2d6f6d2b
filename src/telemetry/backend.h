// What a vendor's back end provides. The reader adds deadlines, locks, visibility, rates and wrap-around.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "telemetry/device.h"

namespace gpuwhy::telemetry {

// One thread at a time calls a device, though not always the same one, and other threads call other
// devices meanwhile. A call may block for good, so it holds no lock that another GPU needs. The next call may
// come from the child of a fork.
class Device {
 public:
  virtual ~Device() = default;

  // Sets each wanted metric that it can, or why it cannot. They start as not_supported, and what is set
  // beyond them is dropped. Counters are raw, in the unit of their key. A rate that has a counter
  // (MetricInfo::rate_of) and pcie_bytes_per_s may be left alone. It should not allocate.
  virtual void read(MetricSet wanted, Reading& reading) = 0;

  virtual ProcessList processes() { return {.absence = Absence::not_supported}; }
};

struct OpenDevice {
  DeviceInfo info;
  std::unique_ptr<Device> device;  // null if it cannot be read; info.failure then says why
};

// One physical GPU, not yet spoken to.
struct Candidate {
  DeviceInfo info;  // what is known without asking it. It stands for the GPU if `open` hangs
  std::function<std::vector<OpenDevice>()> open;  // gives the GPU, or its partitions; on any thread
};

struct Discovery {
  Search search;
  std::vector<Candidate> candidates;  // in the order in which the vendor's runtime counts them
};

// A back end is one function, listed in backends.cpp. It leaves whatever a sick GPU may block to `open`.
// Nothing that it returns refers to `options`.
Discovery discover_nvml(const Options& options);
Discovery discover_amdgpu(const Options& options);

struct Backend {
  std::string_view name;
  Discovery (*discover)(const Options&);
};
std::span<const Backend> all_backends();

}  // namespace gpuwhy::telemetry
