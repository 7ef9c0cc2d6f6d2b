// The sensors of one PCI function: a GPU, or one die of an MI250X.
#pragma once

#include <string>

#include "model/metrics.h"
#include "telemetry/amdgpu/gpu_metrics.h"
#include "telemetry/amdgpu/sysfs.h"

namespace gpuwhy::telemetry::amdgpu {

struct Value {
  Value(double value) : number(value) {}
  Value(Absence why = Absence::not_supported) : absence(why) {}

  bool is_there() const { return absence == Absence{}; }
  void put(Metric metric, Reading& reading) const {
    is_there() ? reading.set(metric, number) : reading.set_absent(metric, absence);
  }

  double number = 0;
  Absence absence{};
};

// Spaces out the reads of what is dear and seldom changes.
class Interval {
 public:
  explicit Interval(int64_t period_ns) : period_ns_(period_ns) {}

  bool has_passed(int64_t now_ns) {
    if (now_ns < due_ns_) return false;
    due_ns_ = now_ns + period_ns_;
    return true;
  }
  void cut_short() { due_ns_ = 0; }

 private:
  int64_t period_ns_;
  int64_t due_ns_ = 0;
};

// The XCCs that a partition has. None stands for the whole GPU.
struct Xccs {
  size_t first = 0;
  size_t count = 0;
};

// hwmon's folder, with a final slash; empty if there is none.
std::string hwmon_folder(const std::string& device_folder);

// Not for two threads at once.
class Sensors {
 public:
  // `folder` is the PCI device's, with a final slash.
  Sensors(std::string folder, bool is_instinct);

  // Asks the firmware, unless it last did less than `max_age_ns` ago. Gives the reason if the GPU cannot
  // be asked anything now. Without one, table() may still be empty: the text files then serve.
  std::optional<Absence> refresh(int64_t max_age_ns = 0);
  const GpuMetrics& table() const { return table_; }

  // These need a refresh that gave no reason.
  void read(MetricSet wanted, Xccs xccs, Reading& reading);
  bool has_zero_power_cap();

  // These do not wake the GPU.
  Value memory_used();
  Value memory_total() const { return memory_total_; }

 private:
  struct Range {
    double least, most;
    bool zero_is_none;  // 0 is how the driver shows a sensor that the board lacks

    Value check(double value) const;
  };
  static constexpr Range kWatts{0, 10'000, true}, kCelsius{0, 200, true}, kPercent{0, 100, false},
      kHertz{0, 1e10, false};

  bool is_asleep();
  std::optional<Absence> absence_of(const Content& content);
  Value number(Attribute& file, double unit, Range range);
  Value best(std::optional<double> in_table, Attribute& file, double unit, Range range);
  Value power();
  Value max_clock();
  void read_ecc();
  void read_slow(MetricSet wanted, Reading& reading);

  std::string folder_;
  bool is_instinct_;
  Attribute metrics_, runtime_status_, busy_, memory_busy_, memory_used_, clock_levels_, ecc_;
  Attribute average_power_, instant_power_, power_cap_, edge_, hotspot_, memory_temperature_, clock_,
      memory_clock_;
  Value memory_total_;

  GpuMetrics table_;
  std::optional<Absence> unreachable_;
  int64_t refreshed_ns_ = 0;

  // Each of these is one more message to the firmware, and ECC's also polls every memory channel.
  Interval cap_interval_{1'000'000'000}, max_clock_interval_{1'000'000'000}, ecc_interval_{5'000'000'000};
  Value cap_, max_clock_, corrected_, uncorrected_;

  Page page_;
};

}  // namespace gpuwhy::telemetry::amdgpu
