#include "telemetry/node_power/node_power.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/units.h"
#include "telemetry/system_files.h"

namespace gpuwhy::telemetry {
namespace {

using Part = NodeSensor::Part;

// A file that starts with a whole number, followed by `unit` if there is one.
void read_number(const std::string& path, std::string_view unit, double scale, Metric metric,
                 Reading& reading) {
  char text[128];
  if (const int error = read_into(path, text)) {
    const bool denied = error == EACCES || error == EPERM;
    return reading.set_absent(metric, denied            ? Absence::no_permission
                                      : error == ENOENT ? Absence::not_supported
                                                        : Absence::driver_error);
  }
  char* end = nullptr;
  const uint64_t number = std::strtoull(text, &end, 10);
  if (text[0] < '0' || text[0] > '9' || number == UINT64_MAX || !std::string_view(end).starts_with(unit)) {
    return reading.set_absent(metric, Absence::bad_value);
  }
  reading.set(metric, static_cast<double>(number) * scale);
}

class CrayCounter : public Device {
 public:
  CrayCounter(const std::string& folder, const std::string& prefix)
      : freshness_(folder + "/freshness"),
        power_(folder + "/" + prefix + "power"),
        energy_(folder + "/" + prefix + "energy") {}

  // Values belong together only if the controller wrote none meanwhile. It writes ten times a second.
  void read(MetricSet /*wanted*/, Reading& reading) override {
    for (int tries = 0; tries < 4; ++tries) {
      char before[32];
      char after[32];
      read_into(freshness_, before);
      read_number(power_, " W", 1, Metric::power_w, reading);
      read_number(energy_, " J", 1, Metric::energy_j, reading);
      read_into(freshness_, after);
      if (std::strcmp(before, after) == 0) return;
    }
    reading.set_absent({Metric::power_w, Metric::energy_j}, Absence::bad_value);
  }

 private:
  std::string freshness_;
  std::string power_;
  std::string energy_;
};

class RaplZone : public Device {
 public:
  explicit RaplZone(const std::string& folder) : energy_(folder + "/energy_uj") {}

  void read(MetricSet /*wanted*/, Reading& reading) override {
    read_number(energy_, "", 1e-6, Metric::energy_j, reading);
  }

 private:
  std::string energy_;
};

std::optional<Part> cray_part(std::string_view name) {
  if (name == "node") return Part::node;
  if (name == "cpu") return Part::cpu;  // cpu0 and so on, where there are such, are parts of it
  if (name == "memory") return Part::memory;
  return name.starts_with("accel") ? std::optional(Part::accelerator) : std::nullopt;
}

void add_cray(const std::string& folder, std::vector<OpenSensor>& sensors) {
  const long hz = std::strtol(line_of(folder + "/raw_scan_hz").c_str(), nullptr, 10);
  constexpr std::string_view kSuffix = "energy";
  for (const std::string& file : names_in(folder)) {
    if (!file.ends_with(kSuffix)) continue;
    const std::string prefix = file.substr(0, file.size() - kSuffix.size());
    const std::string name = prefix.empty() ? "node" : prefix.substr(0, prefix.size() - 1);
    const std::optional<Part> part = cray_part(name);
    if (!part) continue;
    const PowerSensor sensor{.key = "pm_counters/" + name,
                             .has_energy_counter = true,
                             .update_period_ns = hz > 0 ? kSecond / hz : 0,
                             .energy_step_j = 1};
    sensors.push_back({{*part, name, "pm_counters", sensor}, std::make_unique<CrayCounter>(folder, prefix)});
  }
}

// AMD's CPUs appear as intel-rapl too. intel-rapl-mmio shows a package again, and the zones "core" and
// "uncore" are parts of one.
void add_rapl(const std::string& folder, std::vector<OpenSensor>& sensors) {
  for (const std::string& zone : names_in(folder)) {
    if (!zone.starts_with("intel-rapl:")) continue;
    const std::string path = folder + "/" += zone;
    std::string name = line_of(path + "/name");
    Part part = Part::cpu;
    if (name == "dram") {
      part = Part::memory;
      const std::string package = line_of(path.substr(0, path.rfind(':')) + "/name");
      if (!package.empty()) name.insert(0, package + "/");
    } else if (name == "psys") {
      part = Part::node;
    } else if (!name.starts_with("package")) {
      continue;
    }
    const double range_uj = std::strtod(line_of(path + "/max_energy_range_uj").c_str(), nullptr);
    const PowerSensor sensor{.key = "rapl/" + name,
                             .has_energy_counter = true,
                             .update_period_ns = kMillisecond,
                             .energy_step_j = range_uj * 1e-6 / 0x1p32,  // the register has 32 bits
                             .energy_wrap_j = range_uj * 1e-6};
    sensors.push_back({{part, name, "rapl", sensor}, std::make_unique<RaplZone>(path), true});
  }
}

struct Source {
  const char* name;
  const char* folder;
  void (*add)(const std::string& folder, std::vector<OpenSensor>& sensors);
};
constexpr Source kSources[] = {
    {"pm_counters", "/sys/cray/pm_counters", add_cray},
    {"rapl", "/sys/class/powercap", add_rapl},
};

bool is_denied(const OpenSensor& sensor) {
  Reading reading;
  sensor.device->read({Metric::energy_j}, reading);
  return reading.absence(Metric::energy_j) == Absence::no_permission;
}

}  // namespace

NodePower discover_node_power(const std::string& sysroot) {
  NodePower found;
  for (const Source& source : kSources) {
    Search search{.backend = source.name, .looked_for = sysroot + source.folder};
    std::vector<OpenSensor> sensors;
    source.add(search.looked_for, sensors);
    const size_t denied = std::erase_if(sensors, is_denied);
    if (!sensors.empty()) {
      search.outcome = "found " + count_of(static_cast<int64_t>(sensors.size()), "sensor");
    } else if (denied > 0) {
      search.outcome = "this user may not read its counters; an administrator can allow that";
      search.failure = Absence::no_permission;
    } else {
      search.outcome = "no sensors there";
      search.failure = Absence::no_driver;
    }
    for (const Part part : {Part::node, Part::cpu, Part::memory, Part::accelerator}) {
      for (OpenSensor& sensor : sensors) {
        if (sensor.device && sensor.info.part == part) found.sensors.push_back(std::move(sensor));
      }
    }
    found.searches.push_back(std::move(search));
  }
  return found;
}

}  // namespace gpuwhy::telemetry
