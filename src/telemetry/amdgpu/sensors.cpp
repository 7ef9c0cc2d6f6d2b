#include "telemetry/amdgpu/sensors.h"

#include <algorithm>
#include <cerrno>

#include "base/system.h"

namespace gpuwhy::telemetry::amdgpu {
namespace {

using enum Metric;

Attribute first_of(const std::string& path, const std::string& other_path) {
  return Attribute(exists(path) ? path : other_path);
}

}  // namespace

std::string hwmon_folder(const std::string& device_folder) {
  const auto numbers = numbered_entries(device_folder + "hwmon", "hwmon");
  return numbers && !numbers->empty() ? device_folder + "hwmon/hwmon" + std::to_string(numbers->front()) + "/"
                                      : "";
}

Value Sensors::Range::check(double value) const {
  if (value == 0 && zero_is_none) return Absence::not_supported;
  return value >= least && value <= most ? Value(value) : Absence::bad_value;
}

Sensors::Sensors(std::string folder, bool is_instinct)
    : folder_(std::move(folder)),
      is_instinct_(is_instinct),
      metrics_(folder_ + "gpu_metrics"),
      busy_(folder_ + "gpu_busy_percent"),
      memory_busy_(folder_ + "mem_busy_percent"),
      memory_used_(folder_ + "mem_info_vram_used"),
      clock_levels_(folder_ + "pp_dpm_sclk"),
      ecc_(first_of(folder_ + "ras/umc_err_count", folder_ + "ras/aca_umc")) {
  if (read_text(folder_ + "power/control") != "on")
    runtime_status_ = Attribute(folder_ + "power/runtime_status");
  Attribute total(folder_ + "mem_info_vram_total");
  memory_total_ = number(total, 1, {0, 0x1p50, true});

  const std::string hwmon = hwmon_folder(folder_);
  if (hwmon.empty()) return;
  average_power_ = Attribute(hwmon + "power1_average");
  instant_power_ = Attribute(hwmon + "power1_input");
  power_cap_ = Attribute(hwmon + "power1_cap");
  clock_ = Attribute(hwmon + "freq1_input");
  memory_clock_ = Attribute(hwmon + "freq2_input");
  for (const char* name : {"temp1", "temp2", "temp3"}) {
    const std::string label = read_text(hwmon + name + "_label");
    Attribute input(hwmon + name + "_input");
    if (label == "junction") {
      hotspot_ = std::move(input);
    } else if (label == "mem") {
      memory_temperature_ = std::move(input);
    } else if (label == "edge" || (label.empty() && !edge_.exists())) {
      edge_ = std::move(input);
    }
  }
}

// The PCI core answers this, so the GPU sleeps on.
bool Sensors::is_asleep() {
  return runtime_status_.read(page_).bytes.starts_with("suspend");
}

std::optional<Absence> Sensors::absence_of(const Content& content) {
  switch (content.error) {
    case 0:
      if (!content.bytes.empty() && content.bytes != "\n") return std::nullopt;
      return exists(folder_ + "uevent") ? Absence::not_supported : Absence::device_lost;
    case ENOENT:
    case EINVAL:
    case EOPNOTSUPP:
      return Absence::not_supported;
    case EACCES:
      return Absence::no_permission;
    case EPERM:  // not about permission: later drivers say EBUSY
    case EBUSY:
      return is_asleep() ? Absence::asleep : Absence::resetting;
    case ENODEV:
    case ENXIO:
      return Absence::device_lost;
    case ETIME:
    case ETIMEDOUT:
      return Absence::timed_out;
    default:
      return Absence::driver_error;
  }
}

std::optional<Absence> Sensors::refresh(int64_t max_age_ns) {
  const int64_t now_ns = boot_time_ns();
  if (now_ns - refreshed_ns_ < max_age_ns) return unreachable_;
  refreshed_ns_ = now_ns;
  table_ = {};
  if (is_asleep()) return unreachable_ = Absence::asleep;

  const Content content = metrics_.read(page_);
  unreachable_ = absence_of(content);
  if (!unreachable_) {
    table_ = decode_gpu_metrics(content.bytes).value_or(GpuMetrics{});
  } else if (unreachable_ == Absence::not_supported || unreachable_ == Absence::no_permission) {
    unreachable_.reset();
  }
  return unreachable_;
}

Value Sensors::number(Attribute& file, double unit, Range range) {
  const Content content = file.read(page_);
  if (const auto absence = absence_of(content)) return *absence;
  const auto value = leading_number(content.bytes);
  return value ? range.check(static_cast<double>(*value) / unit) : Absence::bad_value;
}

// On Instinct the table has it all. On Radeons and APUs the driver corrects the firmware's quirks only in
// the text files, so they come first. `unit` is the file's count for one of ours.
Value Sensors::best(std::optional<double> in_table, Attribute& file, double unit, Range range) {
  if (in_table && (is_instinct_ || table_.has_xccs)) return range.check(*in_table);
  const Value value = number(file, unit, range);
  return in_table && value.absence == Absence::not_supported ? range.check(*in_table) : value;
}

// A chip has either file or both, and older drivers show one that the chip cannot fill.
Value Sensors::power() {
  if (!average_power_.exists()) return best(table_.power_w, instant_power_, 1e6, kWatts);
  const Value average = best(table_.power_w, average_power_, 1e6, kWatts);
  return average.absence == Absence::not_supported ? number(instant_power_, 1e6, kWatts) : average;
}

bool Sensors::has_zero_power_cap() {
  return leading_number(power_cap_.read(page_).bytes) == uint64_t{0};
}

// Lines such as "1: 2100Mhz *". One of them may be the present clock, out of order.
Value Sensors::max_clock() {
  const Content content = clock_levels_.read(page_);
  if (const auto absence = absence_of(content)) return *absence;
  uint64_t most = 0;
  for (size_t at = content.bytes.find(": "); at != std::string_view::npos;
       at = content.bytes.find(": ", at + 2)) {
    most = std::max(most, leading_number(content.bytes.substr(at + 2)).value_or(0));
  }
  return most == 0 ? Absence::not_supported : kHertz.check(static_cast<double>(most) * 1e6);
}

void Sensors::read_ecc() {
  const Content content = ecc_.read(page_);
  const auto count = [&](std::string_view key) { return leading_number(after_key(content.bytes, key)); };
  const auto corrected = count("ce: "), uncorrected = count("ue: ");
  if (!corrected || !uncorrected) {
    // The driver has a sentence in their place while it recovers.
    const bool recovering = content.bytes.starts_with("Query currently inaccessible");
    corrected_ = uncorrected_ =
        absence_of(content).value_or(recovering ? Absence::resetting : Absence::bad_value);
    return;
  }
  // A deferred error is not corrected: the data is marked as poisoned, to fail when it is used.
  const Range errors{0, 0x1p50};
  corrected_ = errors.check(static_cast<double>(*corrected));
  uncorrected_ =
      errors.check(static_cast<double>(*uncorrected) + static_cast<double>(count("de: ").value_or(0)));
}

void Sensors::read_slow(MetricSet wanted, Reading& reading) {
  const auto is_due = [&](Interval& interval, const Value& last) {
    const bool may_pass = last.absence != Absence::not_supported && last.absence != Absence::bad_value;
    if (!last.is_there() && may_pass) interval.cut_short();
    return interval.has_passed(refreshed_ns_);
  };
  if (wanted.has(power_cap_w)) {
    if (is_due(cap_interval_, cap_)) cap_ = number(power_cap_, 1e6, kWatts);
    cap_.put(power_cap_w, reading);
  }
  if (wanted.has(max_clock_hz)) {
    if (is_due(max_clock_interval_, max_clock_)) max_clock_ = max_clock();
    max_clock_.put(max_clock_hz, reading);
  }
  if (wanted.has_any({ecc_corrected_errors, ecc_uncorrected_errors})) {
    if (is_due(ecc_interval_, corrected_)) read_ecc();
    corrected_.put(ecc_corrected_errors, reading);
    uncorrected_.put(ecc_uncorrected_errors, reading);
  }
}

void Sensors::read(MetricSet wanted, Xccs xccs, Reading& reading) {
  const auto put = [&](Metric metric, std::optional<double> in_table, Attribute& file, double unit,
                       Range range) {
    if (wanted.has(metric)) best(in_table, file, unit, range).put(metric, reading);
  };
  const auto put_from_table = [&](Metric metric, std::optional<double> value, Range range,
                                  Absence otherwise) {
    if (wanted.has(metric)) (value ? range.check(*value) : otherwise).put(metric, reading);
  };

  if (wanted.has(power_w)) power().put(power_w, reading);
  put_from_table(energy_j, table_.energy_j, {0, 0x1p48, true}, Absence::not_supported);
  if (xccs.count == 0) {
    put(utilization_percent, table_.busy_percent, busy_, 1, kPercent);
    put(clock_hz, table_.clock_hz.mean(), clock_, 1, kHertz);
  } else {
    const auto busy = table_.xcc_busy_percent.mean(xccs.first, xccs.count);
    put_from_table(utilization_percent, busy, kPercent, Absence::partitioned);
    put_from_table(clock_hz, table_.clock_hz.mean(xccs.first, xccs.count), kHertz, Absence::partitioned);
  }
  put(memory_activity_percent, table_.memory_busy_percent, memory_busy_, 1, kPercent);
  put(memory_clock_hz, table_.memory_clock_hz, memory_clock_, 1, kHertz);

  put(hotspot_temperature_c, table_.hotspot_c, hotspot_, 1000, kCelsius);
  put(memory_temperature_c, table_.memory_c, memory_temperature_, 1000, kCelsius);
  put(temperature_c, table_.edge_c, edge_, 1000, kCelsius);
  if (reading.absence(temperature_c) == Absence::not_supported) {
    put(temperature_c, table_.hotspot_c, hotspot_, 1000, kCelsius);
  }

  put_from_table(pcie_bytes_per_s, table_.pcie_bytes_per_s, {0, 1e12}, Absence::not_supported);
  put_from_table(link_tx_bytes, table_.xgmi_written_bytes, {0, 0x1p70}, Absence::not_supported);
  put_from_table(link_rx_bytes, table_.xgmi_read_bytes, {0, 0x1p70}, Absence::not_supported);
  read_slow(wanted, reading);
}

Value Sensors::memory_used() {
  return number(memory_used_, 1, {0, 0x1p50});
}

}  // namespace gpuwhy::telemetry::amdgpu
