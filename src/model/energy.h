// From the readings of one power sensor to the energy of spans of time, with bounds. See docs/energy.md.
//
//   EnergySeries series({.update_period_ns = 100'000'000});
//   for (const Reading& reading : readings) series.add(reading);
//   const Energy energy = series.during(calls_of_a_region);
#pragma once

#include <algorithm>
#include <vector>

#include "model/metrics.h"

namespace gpuwhy {

struct SensorTraits {
  int64_t update_period_ns = 0;  // 0 if unknown, which counts as up to a second
  int64_t averaging_ns = 0;      // of power_w; the same
  double energy_step_j = 0;
  // NVIDIA states 5 % in one place and 5 W in another, and AMD nothing. Both are allowed for.
  double gain_error = 0.05;
  double offset_error_w = 5;
};

struct TimeWindow {
  int64_t begin_ns = 0;
  int64_t end_ns = 0;
};

struct Energy {
  // Why there is no value; empty if there is one. Both are literals. The key is one of Absence, or
  // "too_few_readings", "not_covered" or "stuck_sensor".
  std::string_view absence;
  std::string_view explanation;

  double joules = 0;
  double low_j = 0;
  double high_j = 0;
  // The uncertainty without the sensor's calibration, which cancels between windows of one sensor.
  double sampling_uncertainty_j = 0;
  int64_t duration_ns = 0;  // of the windows' union
  bool from_counter = false;
  // Most of the time lies in windows that hold no whole measurement. The value is then the mean power of
  // their surroundings times their length, and only the bounds speak of the windows themselves.
  bool too_short = false;

  bool known() const { return absence.empty(); }
  double uncertainty_j() const { return std::max(high_j - joules, joules - low_j); }
};

class EnergySeries {
 public:
  explicit EnergySeries(SensorTraits sensor);

  // Takes energy_j, power_w and power_cap_w, of which any may be absent. The cap narrows the bounds of short
  // windows, and once is enough. A reading that is not later than the one before it is ignored.
  void add(const Reading& reading);

  Energy during(TimeWindow window) const { return during(std::vector{window}); }
  // Of the union, so calls that nest or overlap count once. Any order; O(windows * log readings) if sorted.
  Energy during(std::vector<TimeWindow> windows) const;

  // From the first reading with a value to the last; empty if there is none.
  std::optional<TimeWindow> extent() const;
  // Windows of about this length or more are not too_short.
  int64_t resolution_ns() const;
  // How long after its end the sensor may still be reporting on a window.
  int64_t lag_ns() const;
  // Whether readings yet to come can no longer tell anything about the time before this.
  bool has_passed(int64_t time_ns) const;

  // Frees the readings that lie in none of `kept`, which is sorted by beginning. A window keeps its value and
  // bounds if it still has the readings within resolution_ns() of its edges.
  void keep_only(std::span<const TimeWindow> kept);
  size_t size() const { return counter_.size() + power_.size(); }

 private:
  // Running totals up to a moment that is known only to lie between earliest_ns and latest_ns.
  struct Knot {
    int64_t earliest_ns = 0;
    int64_t likely_ns = 0;
    int64_t latest_ns = 0;
    double joules = 0;
    double low_j = 0;  // the bounds leave out the time below
    double high_j = 0;
    double unseen_s = 0;  // time that the sensor did not measure, or whose measurement was not read
  };
  class Track;

  void add_counter(const Reading& reading, double joules);
  void add_power(const Reading& reading, double watts);
  void watch_for_freezing(int64_t now_ns, double watts);
  bool has_counter() const { return !counter_.empty(); }

  SensorTraits sensor_;
  int64_t period_ns_;  // at most
  int64_t averaging_ns_;
  std::vector<Knot> counter_;
  std::vector<Knot> power_;

  std::optional<TimeWindow> extent_;
  std::optional<Absence> last_absence_;
  int64_t counter_read_ns_ = 0;  // the rest describe the latest reading that had each value
  double counter_j_ = 0;
  uint32_t breaks_ = 0;
  double watts_ = 0;

  int64_t unchanged_since_ns_ = 0;  // of the power
  size_t unchanged_readings_ = 0;
  std::vector<TimeWindow> frozen_;

  double cap_w_ = 0;
  double lowest_w_ = 0;
  double highest_w_ = 0;
};

}  // namespace gpuwhy
