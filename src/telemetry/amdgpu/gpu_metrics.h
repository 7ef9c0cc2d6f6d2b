// amdgpu's binary gpu_metrics file: all that the power firmware measures, in one read.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace gpuwhy::telemetry::amdgpu {

// One value for each XCC (compute die), in the order in which partitions take them.
struct PerXcc {
  std::array<double, 16> values{};
  size_t count = 0;

  std::optional<double> mean(size_t first, size_t many) const;  // nothing unless all of them are there
  std::optional<double> mean() const { return mean(0, count); }
};

// Counters that grow while a limit holds the clock down.
struct Residencies {
  std::optional<uint64_t> cycles;  // grows all the time, at the same pace
  std::array<std::optional<uint64_t>, 3> power;
  std::array<std::optional<uint64_t>, 4> thermal;
};

// Empty where the layout has no such field, or the firmware did not fill it. Nothing here is checked for
// range.
struct GpuMetrics {
  std::optional<double> edge_c, hotspot_c, memory_c;
  std::optional<double> power_w;
  std::optional<double> energy_j;  // by the unit of MI200 and later; other chips count in unknown ones
  std::optional<double> busy_percent, memory_busy_percent;
  PerXcc xcc_busy_percent;
  PerXcc clock_hz;
  std::optional<double> memory_clock_hz;
  std::optional<double> pcie_bytes_per_s;
  std::optional<double> xgmi_read_bytes, xgmi_written_bytes;
  std::optional<uint32_t> throttle;  // bits of Throttle
  std::optional<Residencies> residencies;
  bool has_xccs = false;  // the layout is of MI300 or later
};

constexpr double kEnergyStepJ = 1.0 / 65536;

// Takes any bytes. Nothing if they are not a whole table of a known version.
std::optional<GpuMetrics> decode_gpu_metrics(std::string_view bytes);

// Turns successive residencies into bits of Throttle.
class ThrottleWatch {
 public:
  // The reasons since the previous call. Nothing until the firmware has counted between two calls.
  std::optional<uint32_t> update(const Residencies& now);

 private:
  std::optional<Residencies> before_;
  std::optional<uint32_t> reasons_;
};

}  // namespace gpuwhy::telemetry::amdgpu
