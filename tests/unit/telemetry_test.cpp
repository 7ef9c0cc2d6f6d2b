#include "property.h"
#include "telemetry/refiner.h"
#include "telemetry/visibility.h"

namespace gpuwhy::telemetry {
namespace {

using testing::Dice;
using Numbers = std::vector<int>;

constexpr const char* kCuda = "CUDA_VISIBLE_DEVICES";
constexpr const char* kRocr = "ROCR_VISIBLE_DEVICES";
constexpr const char* kHip = "HIP_VISIBLE_DEVICES";

std::vector<DeviceInfo> gpus(Vendor vendor, int count) {
  std::vector<DeviceInfo> devices(count);
  for (int i = 0; i < count; ++i) {
    const std::string number = std::to_string(i);
    devices[i] = {.vendor = vendor, .uuid = "GPU-ab" + number + "cdef012345678", .pci = "0000:0" + number};
  }
  return devices;
}

// The positions of the visible devices, by index.
Numbers seen(std::vector<DeviceInfo> devices, const Environment& environment) {
  apply_visibility(environment, devices);
  Numbers order(std::count_if(devices.begin(), devices.end(), [](auto& one) { return one.index; }), -1);
  for (size_t i = 0; i < devices.size(); ++i) {
    if (const auto index = devices[i].index) order.at(*index) = static_cast<int>(i);
    if (devices[i].index.has_value() != devices[i].hidden_because.empty()) return {-1};
  }
  return order;
}

TEST(Visibility, FollowsCuda) {
  const std::pair<const char*, Numbers> cases[] = {{"", {}},
                                                   {"2,0", {2, 0}},
                                                   {"0,2,-1,1", {0, 2}},
                                                   {"1,4,2", {1}},
                                                   {"0,1,0", {}},
                                                   {"1gpu, +2,", {1, 2}},
                                                   {"1,,2", {1}},
                                                   {"NoDevFiles", {}},
                                                   {"GPU-ab", {}},
                                                   {"GPU-ab3,GPU-ab0", {3, 0}},
                                                   {"GPU-ab3,0", {3}},
                                                   {"0,GPU-ab3", {0}},
                                                   {"MIG-ab3", {}},
                                                   {"99999999999999999999", {}}};
  for (const auto& [value, expected] : cases) {
    EXPECT_EQ(seen(gpus(Vendor::nvidia, 4), {{kCuda, value}}), expected) << value;
  }
}

TEST(Visibility, FollowsRocrAndThenHip) {
  const std::pair<Environment, Numbers> cases[] = {
      {{{kRocr, ""}}, {}},
      {{{kRocr, "3, gpu-AB1,0x2"}}, {3, 1, 2}},
      {{{kRocr, "1,0,1,2"}}, {1, 0}},
      {{{kRocr, "1,2x"}}, {1}},
      {{{kRocr, "GPU-ab"}}, {}},
      {{{kRocr, "GPU-XX"}}, {}},
      {{{kHip, "1,0,1,2"}}, {1, 0, 2}},
      {{{kHip, "1, 2"}}, {1}},
      {{{kHip, "\"2,GPU-ab3\""}}, {2, 3}},
      {{{kCuda, "2"}}, {2}},
      {{{kHip, "1"}, {kCuda, "2"}}, {1}},
      {{{kHip, ""}, {kCuda, "2"}}, {}},
      {{{kRocr, "3,2"}, {kHip, "1"}}, {2}},
      {{{kRocr, "1"}, {kHip, "1"}}, {}},
  };
  for (const auto& [environment, expected] : cases) {
    EXPECT_EQ(seen(gpus(Vendor::amd, 4), environment), expected) << environment.begin()->second;
  }
}

TEST(Visibility, CountsEachVendorApartAndLeavesOutWhatIsDenied) {
  std::vector<DeviceInfo> devices = gpus(Vendor::amd, 3);
  devices[0].hidden_because = "denied";
  devices.push_back(gpus(Vendor::nvidia, 1)[0]);
  EXPECT_TRUE(apply_visibility({{kRocr, "1"}}, devices).empty());
  EXPECT_EQ(devices[3].index, 0U);
  EXPECT_EQ(devices[2].index, 1U);
  EXPECT_EQ(devices[2].vendor_index, 0U);
  EXPECT_EQ(devices[1].hidden_because, "not selected by ROCR_VISIBLE_DEVICES=1");
}

RC_GTEST_PROP(Visibility, GivesAnyListBackAndSurvivesItsDamage, (uint64_t seed)) {
  Dice dice(seed);
  const char* name = std::array{kCuda, kRocr, kHip}[dice.between(0, 2)];
  const std::vector<DeviceInfo> devices = gpus(name == kCuda ? Vendor::nvidia : Vendor::amd, 8);
  Numbers chosen{0, 1, 2, 3, 4, 5, 6, 7};
  std::shuffle(chosen.begin(), chosen.end(), dice.engine());
  chosen.resize(dice.between(0, 8));
  const bool by_uuid = dice.between(0, 1) == 1;
  std::string value;
  for (const int i : chosen) {
    if (!value.empty()) value += ',';
    value += by_uuid ? devices[i].uuid.substr(0, dice.between(7, 20)) : std::to_string(i);
  }
  RC_ASSERT(seen(devices, {{name, value}}) == chosen);

  for (const std::string& damaged : {dice.mutated(value), dice.mutated("MIG-GPU-ab1/2/0"), dice.bytes(20)}) {
    const Numbers order = seen(devices, {{name, damaged}});
    RC_ASSERT(std::count(order.begin(), order.end(), -1) == 0);
  }
}

Reading refined(Refiner& refiner, Metric metric, double raw, double time_s) {
  Reading reading;
  reading.set(metric, raw);
  reading.set_absent(Metric::link_tx_bytes_per_s, Absence::not_supported);
  reading.time_ns = static_cast<int64_t>(time_s * 1e9);
  refiner.refine(reading);
  return reading;
}

RC_GTEST_PROP(Refiner, KeepsEnergyExactThroughWrapArounds, (uint64_t seed)) {
  Dice dice(seed);
  constexpr int64_t kWrap = 65536;
  Refiner refiner({.energy_wrap_j = kWrap});
  int64_t joules = dice.between(0, kWrap - 1);
  for (int64_t step = 0, time_s = 0; step < 100; ++step) {
    const Reading reading = refined(refiner, Metric::energy_j, joules % kWrap, time_s);
    RC_ASSERT(reading.value(Metric::energy_j).value_or(-1) == static_cast<double>(joules));
    RC_ASSERT(reading.energy_breaks == 0U);
    const int64_t pause_s = dice.between(1, 20);
    time_s += pause_s;
    joules += pause_s * dice.between(0, 1400);
  }
}

TEST(Refiner, TakesNoResetOrGlitchForEnergy) {
  Refiner refiner({.energy_wrap_j = 65536});
  const std::array<double, 4> steps[] = {
      // time, raw, total, breaks
      {1, 30000, 30000, 0}, {2, 0, 30000, 1},   {3, 30500, 30500, 2},  // a glitch
      {4, 100, 30500, 3},   {5, 400, 30800, 3},                        // a reset
      {500, 900, 31300, 4},                                            // perhaps a whole lap
  };
  for (const auto& [time_s, raw, total, breaks] : steps) {
    const Reading reading = refined(refiner, Metric::energy_j, raw, time_s);
    EXPECT_EQ(reading.value(Metric::energy_j), total) << time_s;
    EXPECT_EQ(reading.energy_breaks, breaks) << time_s;
  }
}

TEST(Refiner, GivesNoRateOverAnInstantOrAReset) {
  Refiner refiner({});
  const auto rate = [&](double raw, double time_s) {
    return refined(refiner, Metric::link_tx_bytes, raw, time_s).value(Metric::link_tx_bytes_per_s);
  };
  EXPECT_EQ(rate(100, 1), std::nullopt);
  EXPECT_EQ(rate(300, 2), 200);
  EXPECT_EQ(rate(350, 2.001), 200);
  EXPECT_EQ(rate(700, 3), 400);
  EXPECT_EQ(rate(10, 4), std::nullopt);
  EXPECT_EQ(rate(60, 5), 50);
}

}  // namespace
}  // namespace gpuwhy::telemetry
