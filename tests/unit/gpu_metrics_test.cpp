#include "telemetry/amdgpu/gpu_metrics.h"

#include <cmath>
#include <cstring>

#include "model/metrics.h"
#include "property.h"

namespace gpuwhy::telemetry::amdgpu {
namespace {

using testing::Dice;

struct Version {
  char format, revision;
  uint16_t size;
};
constexpr Version kFixedVersions[] = {{1, 0, 80},  {1, 1, 96},   {1, 2, 104},  {1, 3, 120},  {1, 4, 288},
                                      {1, 5, 360}, {1, 6, 1664}, {1, 7, 2208}, {1, 8, 3872}, {2, 0, 120},
                                      {2, 1, 120}, {2, 2, 128},  {2, 3, 152},  {2, 4, 168},  {3, 0, 264}};

std::string little_endian(uint64_t value, size_t width) {
  std::string bytes(width, '\0');
  std::memcpy(bytes.data(), &value, width);
  return bytes;
}

std::string table(char format, char revision, const std::string& body) {
  return little_endian(4 + body.size(), 2) + format + revision + body;
}

std::string attribute(uint64_t id, uint64_t unit, uint64_t type, const std::vector<uint64_t>& values) {
  std::string bytes = little_endian(unit << 24 | type << 20 | id << 10 | values.size(), 8);
  for (const uint64_t value : values) bytes += little_endian(value, size_t{1} << (type / 2));
  return bytes;
}

std::string described_table(const std::vector<std::string>& attributes) {
  std::string body = little_endian(attributes.size(), 4);
  for (const std::string& bytes : attributes) body += bytes;
  return table(1, 9, body);
}

std::string random_attribute(Dice& dice, int64_t least_id, int64_t most_id) {
  std::vector<uint64_t> values(dice.between(0, 24));
  for (uint64_t& value : values) value = dice.bits();
  return attribute(dice.between(least_id, most_id), dice.between(0, 10), dice.between(0, 7), values);
}

std::string random_table(Dice& dice) {
  if (dice.between(0, 2) == 0) {
    std::vector<std::string> attributes(dice.between(0, 18));
    for (std::string& bytes : attributes) bytes = random_attribute(dice, 0, 47);
    return described_table(attributes);
  }
  const Version version = kFixedVersions[dice.bits() % std::size(kFixedVersions)];
  std::string body(version.size - 4, '\0');
  for (char& c : body) c = static_cast<char>(dice.bits());
  return table(version.format, version.revision, body);
}

// From a block of exactly that size, so that AddressSanitizer sees a read past its end.
std::optional<GpuMetrics> decode(const std::string& bytes) {
  const std::vector<char> exact(bytes.begin(), bytes.end());
  return decode_gpu_metrics({exact.data(), exact.size()});
}

std::vector<std::optional<double>> values_of(const GpuMetrics& m) {
  return {m.edge_c,
          m.hotspot_c,
          m.memory_c,
          m.power_w,
          m.energy_j,
          m.busy_percent,
          m.memory_busy_percent,
          m.xcc_busy_percent.mean(),
          m.clock_hz.mean(),
          m.memory_clock_hz,
          m.pcie_bytes_per_s,
          m.xgmi_read_bytes,
          m.xgmi_written_bytes,
          m.throttle};
}

RC_GTEST_PROP(GpuMetrics, AnyBytesAreDecodedOrRefused, (uint64_t seed)) {
  Dice dice(seed);
  for (const std::string& bytes : {dice.bytes(8), dice.bytes(5000), dice.mutated(random_table(dice)),
                                   table(1, static_cast<char>(dice.between(0, 12)), dice.bytes(4000))}) {
    for (const auto value : values_of(decode(bytes).value_or(GpuMetrics{}))) {
      RC_ASSERT(std::isfinite(value.value_or(0)) && value.value_or(0) >= 0);
    }
  }
}

RC_GTEST_PROP(GpuMetrics, ACutTableIsRefusedAndPaddingIsIgnored, (uint64_t seed)) {
  Dice dice(seed);
  const std::string whole = random_table(dice);
  const auto plain = decode(whole), padded = decode(whole + dice.bytes(200));
  RC_ASSERT((plain && padded && values_of(*plain) == values_of(*padded)));

  std::string cut = whole.substr(0, dice.bits() % whole.size());
  RC_ASSERT(!decode(cut).has_value());
  if (cut.size() >= 4) RC_ASSERT(!decode(cut.replace(0, 2, little_endian(cut.size(), 2))).has_value());
}

TEST(GpuMetrics, WhatTheFirmwareDidNotFillIsAbsent) {
  for (const Version version : kFixedVersions) {
    const auto metrics =
        decode(table(version.format, version.revision, std::string(version.size - 4, '\xff')));
    EXPECT_TRUE(metrics && !metrics->residencies);
    for (const auto value : values_of(metrics.value_or(GpuMetrics{}))) EXPECT_FALSE(value) << version.size;
  }
}

RC_GTEST_PROP(GpuMetrics, AttributesAreFoundInAnyOrderAndWidthAmongUnknownOnes, (uint64_t seed)) {
  Dice dice(seed);
  const auto watts = static_cast<uint64_t>(dice.between(0, 127));
  const uint64_t unfilled = ~uint64_t{0};
  std::vector<std::string> attributes = {
      attribute(3, 3, dice.between(0, 7), {watts}),
      attribute(33, 1, dice.between(2, 7), {2000, 1000, unfilled}),
      attribute(29, 9, dice.between(2, 7), {3, unfilled, 4}),
      attribute(0, 2, dice.between(0, 7), {unfilled}),
      attribute(1, 11, 2, {5000}),  // the memory's temperature in a unit yet to come
  };
  for (int64_t left = dice.between(0, 9); left > 0; --left)
    attributes.push_back(random_attribute(dice, 48, 1023));
  std::shuffle(attributes.begin(), attributes.end(), dice.engine());

  const GpuMetrics metrics = decode(described_table(attributes)).value_or(GpuMetrics{});
  RC_ASSERT((metrics.power_w == static_cast<double>(watts)));
  RC_ASSERT((metrics.clock_hz.mean() == 1500e6));
  RC_ASSERT((metrics.xgmi_read_bytes == 7.0 * 1024));
  RC_ASSERT(!metrics.hotspot_c && !metrics.memory_c);
}

TEST(ThrottleWatch, GivesTheLimitsThatHeldSinceThePreviousRead) {
  ThrottleWatch watch;
  const auto at = [&](uint64_t cycles, uint64_t power, uint64_t thermal) {
    return watch.update({.cycles = cycles, .power = {power}, .thermal = {std::nullopt, thermal}});
  };
  EXPECT_EQ(at(1000, 900, 900), std::nullopt);
  EXPECT_EQ(at(1000, 900, 900), std::nullopt);
  EXPECT_EQ(at(1100, 900, 900), 0U);
  EXPECT_EQ(at(1200, 960, 901), kThrottlePower);
  EXPECT_EQ(at(1200, 960, 901), kThrottlePower) << "the firmware has not counted since";
  EXPECT_EQ(at(1300, 999, 950), kThrottlePower | kThrottleThermal);
  EXPECT_EQ(at(10, 5, 0), std::nullopt) << "a reset";
  EXPECT_EQ(at(110, 5, 100), kThrottleThermal);
}

}  // namespace
}  // namespace gpuwhy::telemetry::amdgpu
