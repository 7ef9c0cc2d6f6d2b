// What each command was given, as the user wrote it. The commands throw Error for exit status 2.
#pragma once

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

int run_command(const RunArguments& arguments);
int report_command(const ReportArguments& arguments);
int export_command(const ExportArguments& arguments);

}  // namespace gpuwhy::cli
