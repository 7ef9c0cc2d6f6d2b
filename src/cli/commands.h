// What each command was given, as the user wrote it. The commands throw Error for exit status 2.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace gpuwhy::cli {

struct RunArguments {
  std::vector<std::string> command;
  std::string output;
  std::vector<std::string> trace;
  std::vector<std::string> regions;
  std::string delay;
  std::string duration;
  std::string memory;
  std::string telemetry_interval;
  std::string amd_tool = "auto";
  int sample_hz = 0;
  bool sample_by_interrupt = false;
  bool paused = false;
  bool quiet = false;
  std::span<char> own_arguments;
};

struct ReportArguments {
  std::vector<std::string> paths;
  std::string format = "text";
  std::string output;
  size_t top = 10;
};

struct ExportArguments {
  std::vector<std::string> paths;
  std::string to;
  std::string output;
  std::string format = "text";
};

// What devices, metrics, watch and top share.
struct GpuArguments {
  std::vector<std::string> devices;
  std::string sysroot;
  std::string format = "text";
  bool all = false;
};

struct DevicesArguments {
  GpuArguments gpus;
  bool rates = false;
};

struct WatchArguments {
  GpuArguments gpus;
  std::vector<std::string> metrics;
  std::string interval = "1s";
  int64_t count = 0;  // 0 for no end
  bool node_power = false;
};

struct TopArguments {
  GpuArguments gpus;
  std::string interval = "1s";
  bool ascii = false;
};

int run_command(const RunArguments& arguments);
int report_command(const ReportArguments& arguments);
int export_command(const ExportArguments& arguments);
int devices_command(const DevicesArguments& arguments);
int metrics_command(const GpuArguments& arguments);
int watch_command(const WatchArguments& arguments);
int top_command(const TopArguments& arguments);

}  // namespace gpuwhy::cli
