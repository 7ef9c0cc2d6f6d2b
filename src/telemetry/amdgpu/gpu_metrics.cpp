// The layouts are those of the driver's kgd_pp_interface.h, little-endian and naturally aligned.
#include "telemetry/amdgpu/gpu_metrics.h"

#include <cstring>

#include "model/metrics.h"

namespace gpuwhy::telemetry::amdgpu {
namespace {

constexpr double kMhz = 1e6;
constexpr double kKib = 1024;
// The driver's header says GB/s. AMD's own tools show it as Mb/s, and only that fits a PCIe link.
constexpr double kMegabit = 1e6 / 8;

// An array of integers within a table. The driver fills a table with ones before the firmware's values.
struct Field {
  std::string_view table;
  size_t offset = 0;
  size_t width = 0;
  size_t count = 1;
  bool is_signed = false;

  std::optional<uint64_t> at(size_t index = 0) const {
    const size_t start = offset + index * width;
    if (index >= count || start + width > table.size()) return std::nullopt;
    uint64_t value = 0;
    std::memcpy(&value, table.data() + start, width);
    const uint64_t ones = ~uint64_t{0} >> (64 - 8 * width);
    if (value == ones || (is_signed && value > ones / 2)) return std::nullopt;
    return value;
  }

  std::optional<double> times(double unit, size_t index = 0) const {
    const auto value = at(index);
    return value ? std::optional(static_cast<double>(*value) * unit) : std::nullopt;
  }

  std::optional<double> sum(double unit) const {
    std::optional<double> total;
    for (size_t i = 0; i < count; ++i) {
      if (const auto value = times(unit, i)) total = total.value_or(0) + *value;
    }
    return total;
  }

  // The filled ones come first.
  void append_to(PerXcc& list, double unit) const {
    for (size_t i = 0; list.count < list.values.size(); ++i) {
      const auto value = times(unit, i);
      if (!value) return;
      list.values[list.count++] = *value;
    }
  }
};

struct Table {
  std::string_view bytes;
  unsigned revision = 0;

  Field u16(size_t offset, size_t count = 1) const { return {bytes, offset, 2, count}; }
  Field u32(size_t offset, size_t count = 1) const { return {bytes, offset, 4, count}; }
  Field u64(size_t offset, size_t count = 1) const { return {bytes, offset, 8, count}; }
};

// `mask` is the same on all chips (amdgpu_smu.h). The bits of `status` differ from chip to chip.
std::optional<uint32_t> throttle_of(std::optional<uint64_t> mask, std::optional<uint64_t> status,
                                    std::optional<double> hotspot_c) {
  if (!mask)
    return status ? std::optional<uint32_t>(*status != 0 ? uint32_t{kThrottleOther} : 0) : std::nullopt;
  constexpr uint64_t kPower = 0xFFFF, kCurrent = kPower << 16, kThermal = kPower << 32, kOther = kPower << 48;
  // RDNA 3 and 4 set this bit at any temperature, though their limit is about 110 C.
  constexpr uint64_t kHotspot = uint64_t{1} << 36;
  const uint64_t bits = hotspot_c && *hotspot_c < 90 ? *mask & ~kHotspot : *mask;
  uint32_t reasons = 0;
  if ((bits & kPower) != 0) reasons |= kThrottlePower;
  if ((bits & kCurrent) != 0) reasons |= kThrottleCurrent;
  if ((bits & kThermal) != 0) reasons |= kThrottleThermal;
  if ((bits & kOther) != 0) reasons |= kThrottleOther;
  return reasons;
}

// 1.0 to 1.3: Radeon cards, and Instinct up to MI250X. What a revision lacks lies past its end.
GpuMetrics decode_card(const Table& table) {
  const size_t first = table.revision == 0 ? 16 : 4;
  GpuMetrics metrics{.edge_c = table.u16(first).times(1),
                     .hotspot_c = table.u16(first + 2).times(1),
                     .memory_c = table.u16(first + 4).times(1),
                     .power_w = table.u16(first + 18).times(1),
                     .busy_percent = table.u16(first + 12).times(1),
                     .memory_busy_percent = table.u16(first + 14).times(1),
                     .memory_clock_hz = table.u16(58).times(kMhz)};
  if (table.revision > 0) metrics.energy_j = table.u64(24).times(kEnergyStepJ);
  table.u16(54).append_to(metrics.clock_hz, kMhz);
  metrics.throttle = throttle_of(table.u64(112).at(), table.u32(68).at(), metrics.hotspot_c);
  return metrics;
}

// 1.4 to 1.8: MI300 and later. Their throttle status is always 0, so it tells nothing.
GpuMetrics decode_socket(const Table& table) {
  struct Offsets {
    size_t energy, pcie, xgmi, clocks, residencies, partitions, partition_stride;
  };
  static constexpr Offsets kRevisions[] = {
      {.energy = 24, .pcie = 72, .xgmi = 104, .clocks = 240},
      {.energy = 88, .pcie = 136, .xgmi = 176, .clocks = 312},
      {.energy = 16,
       .pcie = 88,
       .xgmi = 128,
       .clocks = 264,
       .residencies = 32,
       .partitions = 312,
       .partition_stride = 168},
      {.energy = 24,
       .pcie = 96,
       .xgmi = 136,
       .clocks = 296,
       .residencies = 40,
       .partitions = 344,
       .partition_stride = 232},
      {.energy = 24,
       .pcie = 96,
       .xgmi = 136,
       .clocks = 296,
       .residencies = 40,
       .partitions = 344,
       .partition_stride = 440},
  };
  const Offsets& at = kRevisions[table.revision - 4];
  GpuMetrics metrics{.hotspot_c = table.u16(4).times(1),
                     .memory_c = table.u16(6).times(1),
                     .power_w = table.u16(10).times(1),
                     .energy_j = table.u64(at.energy).times(kEnergyStepJ),
                     .busy_percent = table.u16(12).times(1),
                     .memory_busy_percent = table.u16(14).times(1),
                     .memory_clock_hz = table.u16(at.clocks + 40).times(kMhz),
                     .pcie_bytes_per_s = table.u64(at.pcie).times(kMegabit),
                     .xgmi_read_bytes = table.u64(at.xgmi, 8).sum(kKib),
                     .xgmi_written_bytes = table.u64(at.xgmi + 64, 8).sum(kKib),
                     .has_xccs = true};
  table.u16(at.clocks, 8).append_to(metrics.clock_hz, kMhz);
  if (at.residencies == 0) return metrics;

  const Field counts = table.u32(at.residencies, 6);
  if (counts.at(0)) {
    metrics.residencies = {.cycles = counts.at(0),
                           .power = {counts.at(2)},
                           .thermal = {counts.at(1), counts.at(3), counts.at(4), counts.at(5)}};
  }
  for (size_t partition = 0; partition < 8; ++partition) {
    table.u32(at.partitions + partition * at.partition_stride, 8).append_to(metrics.xcc_busy_percent, 1);
  }
  return metrics;
}

// The ids and units of the driver's amdgpu_metrics_attr_id and amdgpu_metrics_attr_unit.
void take_attribute(unsigned id, unsigned unit, const Field& field, GpuMetrics& metrics,
                    Residencies& counts) {
  enum : unsigned { kInMhz = 1, kInCelsius = 2, kInWatts = 3, kInBandwidth = 8, kInKib = 9, kInPercent = 10 };
  if (id == 0 && unit == kInCelsius) metrics.hotspot_c = field.times(1);
  if (id == 1 && unit == kInCelsius) metrics.memory_c = field.times(1);
  if (id == 3 && unit == kInWatts) metrics.power_w = field.times(1);
  if (id == 4 && unit == kInPercent) metrics.busy_percent = field.times(1);
  if (id == 5 && unit == kInPercent) metrics.memory_busy_percent = field.times(1);
  if (id == 7) metrics.energy_j = field.times(kEnergyStepJ);
  if (id == 9) counts.cycles = field.at();
  if (id == 10) counts.thermal[0] = field.at();
  if (id == 11) counts.power[0] = field.at();
  if (id >= 12 && id <= 14) counts.thermal[id - 11] = field.at();
  if (id == 23 && unit == kInBandwidth) metrics.pcie_bytes_per_s = field.times(kMegabit);
  if (id == 29 && unit == kInKib) metrics.xgmi_read_bytes = field.sum(kKib);
  if (id == 30 && unit == kInKib) metrics.xgmi_written_bytes = field.sum(kKib);
  if (id == 33 && unit == kInMhz) field.append_to(metrics.clock_hz, kMhz);
  if (id == 37 && unit == kInMhz) metrics.memory_clock_hz = field.times(kMhz);
  if (id == 40 && unit == kInPercent) field.append_to(metrics.xcc_busy_percent, 1);
}

// 1.9: a count, then attributes with no padding. Each is a key that describes it, and its values.
std::optional<GpuMetrics> decode_attributes(const Table& table) {
  const auto attributes = table.u32(4).at();
  if (!attributes) return std::nullopt;
  GpuMetrics metrics{.has_xccs = true};
  Residencies counts;
  size_t offset = 8;
  for (uint64_t i = 0; i < *attributes; ++i) {
    const auto key = table.u64(offset).at();
    if (!key) return std::nullopt;
    const unsigned type = (*key >> 20) & 0xF;  // u8, s8, u16, s16, u32, s32, u64, s64
    if (type > 7) return std::nullopt;
    const Field field{.table = table.bytes,
                      .offset = offset + 8,
                      .width = size_t{1} << (type / 2),
                      .count = *key & 0x3FF,
                      .is_signed = type % 2 == 1};
    offset = field.offset + field.width * field.count;
    if (offset > table.bytes.size()) return std::nullopt;
    take_attribute((*key >> 10) & 0x3FF, (*key >> 24) & 0xFF, field, metrics, counts);
  }
  if (counts.cycles) metrics.residencies = counts;
  return metrics;
}

// 2.0 to 2.4: client APUs. Units vary with their firmware, so the text files come first for them.
GpuMetrics decode_apu(const Table& table) {
  const bool oldest = table.revision == 0;
  const size_t power = oldest ? 44 : 40, average_clocks = power + 24, clocks = power + 36;
  GpuMetrics metrics{.edge_c = table.u16(oldest ? 16 : 4).times(0.01),
                     .power_w = table.u16(power).times(0.001),
                     .busy_percent = table.u16(oldest ? 40 : 28).times(1)};
  // Van Gogh's later firmware counts whole percent, and all other hundredths.
  const bool may_be_whole = table.revision == 2 || table.revision == 3;
  if (metrics.busy_percent && (!may_be_whole || *metrics.busy_percent > 100)) *metrics.busy_percent /= 100;
  table.u16(table.u16(clocks).at() ? clocks : average_clocks).append_to(metrics.clock_hz, kMhz);
  metrics.memory_clock_hz = table.u16((table.u16(clocks + 4).at() ? clocks : average_clocks) + 4).times(kMhz);
  metrics.throttle = throttle_of(table.u64(120).at(), table.u32(power + 68).at(), std::nullopt);
  return metrics;
}

// 3.0: Strix Point and later APUs.
GpuMetrics decode_later_apu(const Table& table) {
  const Field counts = table.u32(228, 7);  // the fifth is of the CPU's cores
  GpuMetrics metrics{.edge_c = table.u16(4).times(0.01),
                     .power_w = table.u32(112).times(0.001),
                     .busy_percent = table.u16(42).times(1),
                     .memory_clock_hz = table.u16(186).times(kMhz)};
  table.u16(174).append_to(metrics.clock_hz, kMhz);
  if (counts.at(0)) {
    metrics.residencies = {.power = {counts.at(1), counts.at(2), counts.at(3)},
                           .thermal = {counts.at(0), counts.at(5), counts.at(6)}};
  }
  return metrics;
}

size_t fixed_size(unsigned format, unsigned revision) {
  static constexpr size_t kSizes[3][9] = {
      {80, 96, 104, 120, 288, 360, 1664, 2208, 3872}, {120, 120, 128, 152, 168}, {264}};
  return format >= 1 && format <= 3 && revision < 9 ? kSizes[format - 1][revision] : 0;
}

}  // namespace

std::optional<double> PerXcc::mean(size_t first, size_t many) const {
  if (many == 0 || first + many > count) return std::nullopt;
  double total = 0;
  for (size_t i = first; i < first + many; ++i) total += values[i];
  return total / static_cast<double>(many);
}

std::optional<GpuMetrics> decode_gpu_metrics(std::string_view bytes) {
  const auto size = Table{bytes}.u16(0).at();
  if (!size || *size < 4 || *size > bytes.size()) return std::nullopt;
  const unsigned format = static_cast<uint8_t>(bytes[2]);
  const Table table{bytes.substr(0, *size), static_cast<uint8_t>(bytes[3])};
  if (format == 1 && table.revision == 9) return decode_attributes(table);
  // Layouts have changed under one version number before their release, and the size then tells.
  if (*size != fixed_size(format, table.revision)) return std::nullopt;
  if (format == 1) return table.revision <= 3 ? decode_card(table) : decode_socket(table);
  return format == 2 ? decode_apu(table) : decode_later_apu(table);
}

std::optional<uint32_t> ThrottleWatch::update(const Residencies& now) {
  const auto growth = [](std::optional<uint64_t> from, std::optional<uint64_t> to) {
    return from && to && *to > *from ? *to - *from : 0;
  };
  if (!before_ || now.cycles < before_->cycles) {
    reasons_.reset();
  } else if (!now.cycles || now.cycles != before_->cycles) {
    // A limit that was touched for an instant would else mark the whole interval as throttled.
    const uint64_t negligible = growth(before_->cycles, now.cycles) / 20;
    uint32_t reasons = 0;
    for (size_t i = 0; i < now.power.size(); ++i) {
      if (growth(before_->power[i], now.power[i]) > negligible) reasons |= kThrottlePower;
    }
    for (size_t i = 0; i < now.thermal.size(); ++i) {
      if (growth(before_->thermal[i], now.thermal[i]) > negligible) reasons |= kThrottleThermal;
    }
    reasons_ = reasons;
  }
  before_ = now;
  return reasons_;
}

}  // namespace gpuwhy::telemetry::amdgpu
