#include "model/energy.h"

#include <cmath>

namespace gpuwhy {
namespace {

constexpr int64_t kUnknownPeriodNs = 1'000'000'000;
// A cap limits the mean over many milliseconds, and bursts pass it.
constexpr double kBurstOverCap = 2;
// Windows may reach past the readings by the sensor's lag, this time, and this share of their length.
constexpr int64_t kOverhangNs = 500'000'000;
constexpr int64_t kOverhangOneIn = 20;
// A sensor that gives fractions of a watt shows noise even when idle. Whole watts can truly stay the same.
constexpr int64_t kFrozenNs = 30'000'000'000;
constexpr size_t kFrozenReadings = 30;

double seconds(int64_t ns) {
  return static_cast<double>(ns) * 1e-9;
}

std::optional<double> sane(std::optional<double> value) {
  return value && std::isfinite(*value) && *value >= 0 ? value : std::nullopt;
}

Energy absent(std::string_view key, std::string_view explanation, int64_t duration_ns) {
  return {.absence = key, .explanation = explanation, .duration_ns = duration_ns};
}

// Leaves them sorted, apart and not empty, and gives their length.
int64_t unite(std::vector<TimeWindow>& windows) {
  std::erase_if(windows, [](TimeWindow window) { return window.end_ns <= window.begin_ns; });
  if (!std::ranges::is_sorted(windows, {}, &TimeWindow::begin_ns)) {
    std::ranges::sort(windows, {}, &TimeWindow::begin_ns);
  }
  size_t count = 0;
  for (const TimeWindow window : windows) {
    if (count > 0 && window.begin_ns <= windows[count - 1].end_ns) {
      windows[count - 1].end_ns = std::max(windows[count - 1].end_ns, window.end_ns);
    } else {
      windows[count++] = window;
    }
  }
  windows.resize(count);
  int64_t length = 0;
  for (const TimeWindow window : windows) length += window.end_ns - window.begin_ns;
  return length;
}

}  // namespace

// Energy only grows. So a window holds at least what lies between the knots that are surely inside it, and
// at most what lies between those that are surely outside.
class EnergySeries::Track {
 public:
  Track(const EnergySeries& series, bool counter)
      : knots_(counter ? series.counter_ : series.power_),
        step_j_(counter ? series.sensor_.energy_step_j : 0),
        ceiling_w_(kBurstOverCap * std::max(series.cap_w_, series.highest_w_)),
        capped_(series.cap_w_ > 0),
        unseen_low_w_(counter ? 0 : series.lowest_w_),
        unseen_high_w_(counter ? ceiling_w_ : series.highest_w_),
        lag_ns_(series.period_ns_ + (counter ? 0 : series.averaging_ns_)) {}

  bool covers(TimeWindow hull, int64_t duration_ns) const {
    if (knots_.size() < 2) return false;
    const int64_t overhang =
        std::max(knots_.front().likely_ns - hull.begin_ns, hull.end_ns - knots_.back().likely_ns);
    return overhang <= lag_ns_ + kOverhangNs + duration_ns / kOverhangOneIn;
  }

  Energy measure(std::span<const TimeWindow> windows) const {
    Energy energy;
    int64_t short_ns = 0;
    // Windows between the same knots share what was measured there, so they are bounded together.
    for (size_t next = 0; next < windows.size();) {
      TimeWindow hull = windows[next];
      size_t last_knot = 0;
      int64_t busy_ns = 0;
      double low_j = 0;
      do {
        const TimeWindow window = windows[next++];
        const std::optional<double> inside = surely_inside(window);
        low_j += inside.value_or(0);
        if (!inside) short_ns += window.end_ns - window.begin_ns;
        energy.joules += likely_at(window.end_ns) - likely_at(window.begin_ns);
        busy_ns += window.end_ns - window.begin_ns;
        hull.end_ns = window.end_ns;
        last_knot = first_after(window.end_ns);
      } while (next < windows.size() && count_before(windows[next].begin_ns) <= last_knot);
      add_bounds(hull, busy_ns, low_j, energy);
      energy.duration_ns += busy_ns;
    }
    energy.joules = std::max(energy.low_j, std::min(energy.joules, energy.high_j));
    energy.high_j = std::max(energy.high_j, energy.joules);
    energy.too_short = short_ns > energy.duration_ns / 2;
    return energy;
  }

 private:
  size_t count_before(int64_t time_ns) const {
    return std::ranges::upper_bound(knots_, time_ns, {}, &Knot::latest_ns) - knots_.begin();
  }
  size_t first_after(int64_t time_ns) const {
    return std::ranges::lower_bound(knots_, time_ns, {}, &Knot::earliest_ns) - knots_.begin();
  }

  double least(const Knot& from, const Knot& to) const {
    return std::max(0.0, to.low_j - from.low_j + (to.unseen_s - from.unseen_s) * unseen_low_w_ - step_j_);
  }
  double most(const Knot& from, const Knot& to) const {
    return to.high_j - from.high_j + (to.unseen_s - from.unseen_s) * unseen_high_w_ + step_j_;
  }

  std::optional<double> surely_inside(TimeWindow window) const {
    const size_t first = first_after(window.begin_ns);
    const size_t end = count_before(window.end_ns);
    return first + 1 < end ? std::optional(least(knots_[first], knots_[end - 1])) : std::nullopt;
  }

  // Beyond the first and the last knot, the nearest power goes on.
  double likely_at(int64_t time_ns) const {
    const auto to =
        std::ranges::lower_bound(knots_.begin() + 1, knots_.end() - 1, time_ns, {}, &Knot::likely_ns);
    const Knot& from = *(to - 1);
    const double share = seconds(time_ns - from.likely_ns) / seconds(to->likely_ns - from.likely_ns);
    return from.joules + share * (to->joules - from.joules);
  }

  void add_bounds(TimeWindow hull, int64_t busy_ns, double low_j, Energy& energy) const {
    const Knot& from = knots_[std::max<size_t>(count_before(hull.begin_ns), 1) - 1];
    const Knot& to = knots_[std::min(first_after(hull.end_ns), knots_.size() - 1)];
    const int64_t unread_ns = std::max<int64_t>(0, from.latest_ns - hull.begin_ns) +
                              std::max<int64_t>(0, hull.end_ns - to.earliest_ns);
    double high_j = most(from, to) + ceiling_w_ * seconds(unread_ns);
    if (capped_) {
      // The time around and between the windows can have taken only so much.
      const auto rest_j = [&](int64_t begin_ns, int64_t end_ns) {
        return ceiling_w_ *
               seconds(std::max(end_ns, hull.end_ns) - std::min(begin_ns, hull.begin_ns) - busy_ns);
      };
      low_j = std::max({low_j, surely_inside(hull).value_or(0) - rest_j(hull.begin_ns, hull.end_ns),
                        least(from, to) - rest_j(from.earliest_ns, to.latest_ns)});
      high_j = std::min(high_j, ceiling_w_ * seconds(busy_ns));
    }
    energy.low_j += low_j;
    energy.high_j += high_j;
  }

  std::span<const Knot> knots_;
  double step_j_;
  double ceiling_w_;
  bool capped_;
  double unseen_low_w_;
  double unseen_high_w_;
  int64_t lag_ns_;
};

EnergySeries::EnergySeries(SensorTraits sensor)
    : sensor_(sensor),
      period_ns_(sensor.update_period_ns > 0 ? sensor.update_period_ns : kUnknownPeriodNs),
      averaging_ns_(sensor.averaging_ns > 0 ? sensor.averaging_ns : kUnknownPeriodNs) {}

void EnergySeries::add(const Reading& reading) {
  if (const auto cap = sane(reading.value(Metric::power_cap_w))) cap_w_ = std::max(cap_w_, *cap);
  if (extent_ && reading.time_ns <= extent_->end_ns) return;
  const auto joules = sane(reading.value(Metric::energy_j));
  const auto watts = sane(reading.value(Metric::power_w));
  if (!joules && !watts) {
    // Many GPUs have no counter, so the reason for the power tells more.
    const Absence why = reading.absence(Metric::power_w).value_or(Absence::bad_value);
    last_absence_ = why != Absence::not_requested ? why : reading.absence(Metric::energy_j).value_or(why);
    return;
  }
  last_absence_.reset();
  if (watts) add_power(reading, *watts);
  if (joules) add_counter(reading, *joules);
  extent_ = {extent_ ? extent_->begin_ns : reading.time_ns, reading.time_ns};
}

void EnergySeries::add_counter(const Reading& reading, double joules) {
  const int64_t now = reading.time_ns;
  Knot knot{.earliest_ns = now - reading.duration_ns / 2 - period_ns_,
            .likely_ns = now - sensor_.update_period_ns / 2,
            .latest_ns = now + reading.duration_ns / 2};
  if (counter_.empty()) {
    counter_.push_back(knot);
  } else if (const bool broken = reading.energy_breaks != breaks_ || joules < counter_j_;
             broken || joules > counter_j_) {
    const Knot last = counter_.back();
    knot.earliest_ns = std::max(knot.earliest_ns, last.earliest_ns);
    knot.latest_ns = std::max(knot.latest_ns, last.latest_ns);
    // The update came after the previous read, which did not see it.
    knot.likely_ns = std::max(knot.likely_ns, now - (now - counter_read_ns_) / 2);
    const double counted_j = std::max(0.0, joules - counter_j_);
    const double longest_s = seconds(knot.latest_ns - last.earliest_ns);
    double likely_j = counted_j;
    if (broken) {
      const double before_s = seconds(last.likely_ns - counter_.front().likely_ns);
      const double watts = !power_.empty() ? watts_ : before_s > 0 ? last.joules / before_s : 0;
      likely_j = std::max(counted_j, watts * seconds(knot.likely_ns - last.likely_ns));
    }
    knot.joules = last.joules + likely_j;
    knot.low_j = last.low_j + (broken ? std::max(0.0, counted_j - sensor_.energy_step_j) : counted_j);
    knot.high_j = last.high_j + counted_j;
    knot.unseen_s = last.unseen_s + (broken ? longest_s : 0);
    highest_w_ = std::max(
        highest_w_, counted_j / std::max(seconds(knot.likely_ns - last.likely_ns), seconds(period_ns_)));
    counter_.push_back(knot);
  }
  counter_read_ns_ = now;
  counter_j_ = joules;
  breaks_ = reading.energy_breaks;
}

void EnergySeries::add_power(const Reading& reading, double watts) {
  const int64_t now = reading.time_ns;
  Knot knot{.earliest_ns = now - reading.duration_ns / 2 - period_ns_ - averaging_ns_,
            .likely_ns = now - (sensor_.update_period_ns + sensor_.averaging_ns) / 2,
            .latest_ns = now + reading.duration_ns / 2};
  if (!power_.empty()) {
    const Knot& last = power_.back();
    knot.earliest_ns = std::max(knot.earliest_ns, last.earliest_ns);
    knot.latest_ns = std::max(knot.latest_ns, last.latest_ns);
    const int64_t step_ns = knot.likely_ns - last.likely_ns;
    // A sensor that averages 25 ms of every 100 sees a quarter of the time, however often it is read.
    const double seen = std::min(1.0, seconds(sensor_.averaging_ns) / seconds(std::max(step_ns, period_ns_)));
    knot.joules = last.joules + seconds(step_ns) * (watts + watts_) / 2;
    knot.low_j = last.low_j + seconds(step_ns) * seen * std::min(watts, watts_);
    knot.high_j = last.high_j + seconds(step_ns) * seen * std::max(watts, watts_);
    knot.unseen_s = last.unseen_s + seconds(step_ns) * (1 - seen);
  }
  watch_for_freezing(now, watts);
  lowest_w_ = power_.empty() ? watts : std::min(lowest_w_, watts);
  highest_w_ = std::max(highest_w_, watts);
  watts_ = watts;
  power_.push_back(knot);
}

void EnergySeries::watch_for_freezing(int64_t now_ns, double watts) {
  if (watts != watts_ || watts == std::floor(watts)) {
    unchanged_since_ns_ = now_ns;
    unchanged_readings_ = 0;
  } else if (++unchanged_readings_ >= kFrozenReadings && now_ns - unchanged_since_ns_ >= kFrozenNs) {
    if (frozen_.empty() || frozen_.back().begin_ns != unchanged_since_ns_)
      frozen_.push_back({unchanged_since_ns_});
    frozen_.back().end_ns = now_ns;
  }
}

Energy EnergySeries::during(std::vector<TimeWindow> windows) const {
  const int64_t duration_ns = unite(windows);
  const auto failed = [&](Absence why) { return absent(key_of(why), meaning_of(why), duration_ns); };
  if (extent_ && windows.empty()) return {.from_counter = has_counter(), .too_short = true};
  if (last_absence_ && (!extent_ || windows.front().begin_ns > extent_->end_ns))
    return failed(*last_absence_);

  for (const bool counter : {true, false}) {
    const Track track(*this, counter);
    if (windows.empty() || !track.covers({windows.front().begin_ns, windows.back().end_ns}, duration_ns))
      continue;
    const auto is_touched = [&](TimeWindow frozen) {
      const auto next = std::ranges::upper_bound(windows, frozen.begin_ns, {}, &TimeWindow::end_ns);
      return next != windows.end() && next->begin_ns < frozen.end_ns;
    };
    if (!counter && std::ranges::any_of(frozen_, is_touched)) {
      return absent("stuck_sensor", "the power reading stopped changing, down to its last digit",
                    duration_ns);
    }
    Energy energy = track.measure(windows);
    energy.from_counter = counter;
    energy.sampling_uncertainty_j = energy.uncertainty_j();
    const double offset_j = sensor_.offset_error_w * seconds(duration_ns);
    energy.low_j = std::max(0.0, (energy.low_j - offset_j) / (1 + sensor_.gain_error));
    energy.high_j = (energy.high_j + offset_j) / (1 - sensor_.gain_error);
    return energy;
  }

  if (extent_ && has_counter() && counter_read_ns_ - counter_.back().latest_ns > period_ns_ + kOverhangNs) {
    return absent("stuck_sensor", "the energy counter stopped advancing", duration_ns);
  }
  if (extent_ && last_absence_ && windows.back().end_ns > extent_->end_ns) return failed(*last_absence_);
  if (counter_.size() < 2 && power_.size() < 2) {
    return absent("too_few_readings", "the sensor gave fewer than two measurements; measure for longer",
                  duration_ns);
  }
  return absent("not_covered", "the sensor was not being read at that time", duration_ns);
}

std::optional<TimeWindow> EnergySeries::extent() const {
  return extent_;
}

int64_t EnergySeries::lag_ns() const {
  return period_ns_ + (has_counter() ? 0 : averaging_ns_);
}

int64_t EnergySeries::resolution_ns() const {
  const std::vector<Knot>& knots = has_counter() ? counter_ : power_;
  if (knots.size() < 2) return lag_ns() + 2 * period_ns_;
  std::vector<int64_t> steps;
  for (size_t i = 1; i < knots.size(); ++i) steps.push_back(knots[i].latest_ns - knots[i - 1].latest_ns);
  const auto median = steps.begin() + static_cast<ptrdiff_t>(steps.size() / 2);
  std::nth_element(steps.begin(), median, steps.end());
  return lag_ns() + 2 * *median;
}

bool EnergySeries::has_passed(int64_t time_ns) const {
  const std::vector<Knot>& knots = has_counter() ? counter_ : power_;
  return !knots.empty() && knots.back().earliest_ns >= time_ns;
}

void EnergySeries::keep_only(std::span<const TimeWindow> kept) {
  for (std::vector<Knot>* knots : {&counter_, &power_}) {
    size_t count = 0;
    auto range = kept.begin();
    for (size_t i = 0; i < knots->size(); ++i) {
      const Knot knot = (*knots)[i];
      while (range != kept.end() && range->end_ns < knot.latest_ns) ++range;
      const bool outermost = i == 0 || i + 2 >= knots->size();
      if (outermost || (range != kept.end() && range->begin_ns <= knot.latest_ns)) (*knots)[count++] = knot;
    }
    knots->resize(count);
  }
}

}  // namespace gpuwhy
