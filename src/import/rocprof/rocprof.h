// What ROCm's profiling commands write: rocprofv3's CSV files, and legacy rocprof's results.csv and
// results.json.
#pragma once

#include "base/byte_stream.h"
#include "model/job.h"

namespace gpuwhy::import::rocprof {

// In the order in which an output's files are read.
enum class Content {
  agents,
  calls,  // markers too
  kernels,
  copies,
  legacy_system,
  legacy_trace,
  legacy_kernels,
  repeated,  // statistics and databases, which say again what the files beside them say
  unread,    // counters, allocations and the like
};

struct Recognised {
  Content content;
  const char* refusal = nullptr;  // why it gives no report by itself, and what to do instead
};

std::optional<Recognised> recognise(const ByteStream& stream);

struct OutputFile {
  Path path;
  Recognised kind;
};

// The files that one start of the profiler wrote for one process, or for legacy rocprof one command.
struct Output {
  std::string name;
  std::vector<OutputFile> files;
  std::optional<int64_t> rank;
  bool among_others = false;  // which may be of other hosts
  bool may_be_empty = false;
};

std::vector<Output> group_into_outputs(std::vector<OutputFile> files);

// Each process is a rank of the part. Throws Error if it has no events.
model::Part read_output(const Output& output);

// For a file by itself, which may be a pipe.
bool recognises(std::string_view head);
model::Part read(ByteStream& stream);

}  // namespace gpuwhy::import::rocprof
