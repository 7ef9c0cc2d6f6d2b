#include "telemetry/refiner.h"

#include <cmath>

#include "base/units.h"

namespace gpuwhy::telemetry {
namespace {

constexpr int64_t kShortestRateSpan = 100 * kMillisecond;
// More than any GPU or CPU package draws. It tells a wrap-around from a reset.
constexpr double kMostPackageWatts = 2500;

double seconds(int64_t ns) {
  return static_cast<double>(ns) / kSecond;
}

bool can_be_true(Unit unit, double value) {
  if (!std::isfinite(value)) return false;
  switch (unit) {
    case Unit::celsius:
      return value > -100 && value < 250;
    case Unit::percent:
      return value >= 0 && value <= 100;
    case Unit::watts:
      return value >= 0 && value < 50'000;
    case Unit::hertz:
      return value >= 0 && value < 50e9;
    default:
      return value >= 0 && value < 0x1p63;
  }
}

void add_up_pcie(Reading& reading) {
  if (reading.absence(Metric::pcie_bytes_per_s) != Absence::not_supported) return;
  double sum = 0;
  for (const Metric direction : {Metric::pcie_tx_bytes_per_s, Metric::pcie_rx_bytes_per_s}) {
    if (const auto why = reading.absence(direction))
      return reading.set_absent(Metric::pcie_bytes_per_s, *why);
    sum += reading.value(direction).value_or(0);
  }
  reading.set(Metric::pcie_bytes_per_s, sum);
}

}  // namespace

Refiner::Refiner(const PowerSensor& sensor, bool energy_only)
    : energy_wrap_j_(sensor.energy_wrap_j), energy_only_(energy_only) {}

std::optional<Metric> Refiner::counter_behind(Metric rate) const {
  return energy_only_ && rate == Metric::power_w ? Metric::energy_j : info_of(rate).rate_of;
}

MetricSet Refiner::needed_for(MetricSet wanted) const {
  for (const MetricInfo& info : all_metrics()) {
    if (!wanted.has(info.metric)) continue;
    if (const auto counter = counter_behind(info.metric)) wanted.add(*counter);
  }
  if (wanted.has(Metric::pcie_bytes_per_s)) {
    wanted.add({Metric::pcie_tx_bytes_per_s, Metric::pcie_rx_bytes_per_s});
  }
  return wanted;
}

// False if some energy may have gone uncounted.
bool Refiner::advance_energy(Counter& counter, double raw, int64_t time_ns) {
  // The extra second allows for a sensor that was late in the earlier reading.
  const double most_j = kMostPackageWatts * seconds(time_ns - counter.time_ns + kSecond);
  const bool may_hide_a_lap = energy_wrap_j_ > 0 && most_j >= energy_wrap_j_;
  const std::optional<double> before_fall = counter.before_fall;
  if (raw != counter.raw) counter.before_fall.reset();

  if (raw >= counter.raw) {
    if (!before_fall || raw < *before_fall || raw - counter.raw <= most_j) return !may_hide_a_lap;
    counter.offset -= *before_fall - counter.raw;  // the fall was a glitch, and the old count is back
    return false;
  }
  if (counter.raw <= energy_wrap_j_ && energy_wrap_j_ - counter.raw + raw <= most_j) {
    counter.offset += energy_wrap_j_;
    return !may_hide_a_lap;
  }
  counter.offset += counter.raw - raw;
  counter.before_fall = counter.raw;
  return false;
}

void Refiner::advance(Metric metric, Reading& reading) {
  const std::optional<double> raw = reading.value(metric);
  if (!raw) return;
  Counter& counter = counters_[static_cast<size_t>(metric)];
  bool unbroken = counter.seen;
  if (counter.seen && metric == Metric::energy_j) {
    unbroken = advance_energy(counter, *raw, reading.time_ns);
    if (!unbroken) ++energy_breaks_;
  } else if (*raw < counter.raw) {
    counter.offset += counter.raw;
    unbroken = false;
  }
  counter.seen = true;
  counter.raw = *raw;
  counter.time_ns = reading.time_ns;
  const double total = counter.offset + *raw;
  reading.set(metric, total);

  const int64_t span_ns = reading.time_ns - counter.mark_ns;
  if (unbroken && span_ns < kShortestRateSpan) return;
  counter.rate = unbroken ? std::optional((total - counter.mark) / seconds(span_ns)) : std::nullopt;
  counter.mark = total;
  counter.mark_ns = reading.time_ns;
}

void Refiner::refine(Reading& reading) {
  for (const MetricInfo& info : all_metrics()) {
    const std::optional<double> value = reading.value(info.metric);
    if (value && !can_be_true(info.unit, *value)) reading.set_absent(info.metric, Absence::bad_value);
    if (info.kind == MetricKind::counter) advance(info.metric, reading);
  }
  for (const MetricInfo& info : all_metrics()) {
    if (reading.absence(info.metric) != Absence::not_supported) continue;
    const std::optional<Metric> counter = counter_behind(info.metric);
    if (!counter) continue;
    const std::optional<double> rate = counters_[static_cast<size_t>(*counter)].rate;
    if (reading.has(*counter) && rate) {
      reading.set(info.metric, *rate);
    } else {
      reading.set_absent(info.metric, reading.absence(*counter).value_or(Absence::needs_two_reads));
    }
  }
  add_up_pcie(reading);
  reading.energy_breaks = energy_breaks_;
}

}  // namespace gpuwhy::telemetry
