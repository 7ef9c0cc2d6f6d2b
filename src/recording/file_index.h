#pragma once

#include "model/job.h"
#include "recording/blocks.h"

namespace gpuwhy::recording {

struct StoredProcess {
  Path file;
  std::optional<model::ProcessInfo> info;  // the newest that is intact
  std::vector<Block> blocks;               // of events
};

struct StoredTelemetry {
  Path file;
  std::vector<uint64_t> offsets;  // of its blocks
  int64_t bytes = 0;
};

// What one file of a recording holds, found without decoding its events.
struct FileIndex {
  std::optional<model::Command> command;
  std::vector<StoredProcess> processes;
  StoredTelemetry telemetry;
  std::vector<std::string> warnings;
  int64_t events_lost = 0;
};

// Settles what the file says is "running": it stays so only if its writer still lives. An agent cannot be
// asked, so it counts as alive if it wrote lately, unless `run_is_over`. Throws Error.
FileIndex index_file(const Path& path, bool run_is_over);

// Reads a process's events. What is damaged is left out and noted in `part`.
model::Process load_process(const StoredProcess& stored, model::Part& part);

}  // namespace gpuwhy::recording
