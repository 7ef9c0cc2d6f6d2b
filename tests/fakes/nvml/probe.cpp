// Drives the telemetry reader step by step. It prints what it found, and then answers each line of its input
// with a line of JSON.
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "base/text.h"
#include "telemetry/reader.h"

namespace {

using namespace gpuwhy;
using namespace gpuwhy::telemetry;

std::atomic<long> allocations = 0;

std::string json(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text)
    quoted += c == '"' || c == '\\' || c < ' ' ? fmt::format("\\u{:04x}", c & 255) : std::string(1, c);
  return quoted + '"';
}

std::string json(std::optional<Absence> why) {
  return why ? json(key_of(*why)) : "null";
}

template <class Number>
std::string json(std::optional<Number> number) {
  return number ? fmt::format("{}", *number) : "null";
}

// A metric is a number or the key of a reason.
std::string json(const Reading& reading) {
  std::string text =
      fmt::format(R"({{"time_ns":{},"energy_breaks":{})", reading.time_ns, reading.energy_breaks);
  for (const MetricInfo& info : all_metrics()) {
    const auto why = reading.absence(info.metric);
    text += fmt::format(",{}:{}", json(info.key), why ? json(why) : json(reading.value(info.metric)));
  }
  return text + "}";
}

std::string json(const PowerSensor& sensor) {
  return fmt::format(R"({{"key":{},"owner":{},"shared":{},"counter":{},"period_ns":{},"averaging_ns":{}}})",
                     json(sensor.key), sensor.owner, sensor.shared, sensor.has_energy_counter,
                     sensor.update_period_ns, sensor.averaging_ns);
}

std::string json(const DeviceInfo& device) {
  return fmt::format(
      R"({{"vendor":{},"name":{},"uuid":{},"pci":{},"architecture":{},"partition":{},"kind":{},"index":{},)"
      R"("vendor_index":{},"hidden":{},"failure":{},"sensor":{}}})",
      json(key_of(device.vendor)), json(device.name), json(device.uuid), json(device.pci),
      json(device.architecture), json(device.partition), json(device.partition_kind), json(device.index),
      json(device.vendor_index), json(device.hidden_because), json(device.failure), json(device.sensor));
}

std::string json(const Search& search) {
  return fmt::format(R"({{"backend":{},"looked_for":{},"outcome":{},"failure":{}}})", json(search.backend),
                     json(search.looked_for), json(search.outcome), json(search.failure));
}

std::string json(const GpuProcess& process) {
  return fmt::format(R"({{"driver_pid":{},"pid":{},"name":{},"memory_bytes":{},"mps":{}}})",
                     process.driver_pid, json(process.pid), json(process.name), json(process.memory_bytes),
                     process.mps_client);
}

std::string json(const NodeSensor& sensor) {
  return json(sensor.source + ":" + sensor.name);
}

std::string json(const MetricInfo& info) {
  return fmt::format("[{},{},{},{},{}]", json(info.key), json(symbol_of(info.unit)), json(info.meaning),
                     json(info.nvidia), json(info.amd));
}

std::string json(const ThrottleInfo& info) {
  return fmt::format("[{},{}]", json(info.key), json(info.meaning));
}

template <class Items>
std::string json_list(const Items& items) {
  std::vector<std::string> parts;
  parts.reserve(items.size());
  for (const auto& item : items) parts.push_back(json(item));
  return "[" + join(parts, ",") + "]";
}

void answer(const std::string& text) {
  std::puts(text.c_str());
  std::fflush(stdout);
}

std::string read(Reader& reader, const std::vector<std::string>& words) {
  MetricSet metrics = words.size() == 1 ? MetricSet::all() : MetricSet();
  for (const std::string& word : words) {
    if (const auto metric = metric_named(word)) metrics.add(*metric);
  }
  std::vector<Reading> readings;
  reader.read(metrics, readings);
  return json_list(readings);
}

// How often one of several threads missed a value, or saw energy fall.
int faults_in_a_crowd(Reader& reader) {
  std::atomic<int> faults = 0;
  const auto sample = [&] {
    std::vector<Reading> before;
    std::vector<Reading> now;
    for (int round = 0; round < 200; ++round, before = now) {
      reader.read({Metric::energy_j}, now);
      for (size_t i = 0; i < before.size(); ++i) {
        faults += !now[i].has(Metric::energy_j) ||
                  now[i].value(Metric::energy_j) < before[i].value(Metric::energy_j);
      }
      faults += reader.processes(0).absence.has_value();
    }
  };
  std::thread threads[] = {std::thread(sample), std::thread(sample), std::thread(sample)};
  for (std::thread& thread : threads) thread.join();
  return faults;
}

long allocations_in(Reader& reader, long reads) {
  std::vector<Reading> readings;
  reader.read(MetricSet::all(), readings);
  const long before = allocations;
  while (reads-- > 0) reader.read(MetricSet::all(), readings);
  return allocations - before;
}

std::string tables() {
  std::vector<std::string> absences;
  for (size_t i = 1; i <= kLastAbsence; ++i) {
    const auto why = static_cast<Absence>(i);
    absences.push_back(fmt::format("[{},{}]", json(key_of(why)), json(meaning_of(why))));
  }
  return fmt::format(R"({{"metrics":{},"throttles":{},"absences":[{}]}})", json_list(all_metrics()),
                     json_list(all_throttles()), join(absences, ","));
}

void obey(Reader& reader, const std::vector<std::string>& words) {
  const std::string& command = words.at(0);
  if (command == "read") answer(read(reader, words));
  if (command == "crowd") answer(std::to_string(faults_in_a_crowd(reader)));
  if (command == "allocations") answer(std::to_string(allocations_in(reader, std::stol(words.at(1)))));
  if (command == "tables") answer(tables());
  if (command == "owner") answer(json(reader.sensor_owner(std::stoul(words.at(1)))));
  if (command == "processes") {
    const ProcessList list = reader.processes(std::stoul(words.at(1)));
    answer(list.absence ? json(list.absence) : json_list(list.processes));
  }
  if (command == "node") {
    std::vector<Reading> readings;
    reader.read_node(readings);
    answer(fmt::format(R"({{"sensors":{},"readings":{},"searches":{}}})", json_list(reader.node_sensors()),
                       json_list(readings), json_list(reader.node_searches())));
  }
  if (command == "fork") {
    if (fork() != 0) return static_cast<void>(wait(nullptr));
    answer(read(reader, words));
    _exit(0);
  }
}

}  // namespace

// The sanitizers bring their own.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) && !defined(__clang__)
void* operator new(size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
void operator delete(void* memory) noexcept {
  std::free(memory);
}
void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}
#endif

int main() try {
  const auto reader = open_reader({});
  answer(fmt::format(R"({{"devices":{},"searches":{},"warnings":{}}})", json_list(reader->devices()),
                     json_list(reader->searches()), json_list(reader->warnings())));
  for (char line[1024]; std::scanf(" %1023[^\n]", line) == 1;) obey(*reader, split(line, ' '));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
