// Turns the raw readings of one device into what the reader promises.
#pragma once

#include "telemetry/device.h"

namespace gpuwhy::telemetry {

// Drops values that cannot be true, keeps counters from falling, and derives rates.
class Refiner {
 public:
  // A sensor with `energy_only` gets its power from the energy counter.
  explicit Refiner(const PowerSensor& sensor, bool energy_only = false);

  MetricSet needed_for(MetricSet wanted) const;  // what to ask the device for
  void refine(Reading& reading);

 private:
  struct Counter {
    bool seen = false;
    double raw = 0;
    double offset = 0;  // what wrap-arounds and resets took from it
    int64_t time_ns = 0;
    std::optional<double> before_fall;  // if the last change was a fall

    // Where the current rate is measured from.
    double mark = 0;
    int64_t mark_ns = 0;
    std::optional<double> rate;
  };

  std::optional<Metric> counter_behind(Metric rate) const;
  bool advance_energy(Counter& counter, double raw, int64_t time_ns);
  void advance(Metric metric, Reading& reading);

  double energy_wrap_j_;
  bool energy_only_;
  uint32_t energy_breaks_ = 0;
  std::array<Counter, kMetricCount> counters_;
};

}  // namespace gpuwhy::telemetry
