#pragma once

#include "base/system.h"
#include "collect/options.h"

namespace gpuwhy::collect::rocprof {

struct Tool {
  Path command;
  bool legacy = false;
  bool without_hip = false;  // the program uses HSA directly

  const char* name() const { return legacy ? "rocprof" : "rocprofv3"; }
};

// The ROCm command that is to trace in the agent's place, if any. Throws Error if one is called for and
// cannot be used.
std::optional<Tool> choose_tool(const RunOptions& options, const Environment& environment);

}  // namespace gpuwhy::collect::rocprof
