#pragma once

#include "base/file.h"
#include "model/job.h"

namespace gpuwhy::recording {

struct Converted {
  Path folder;
  int64_t ranks = 0;
  int64_t events = 0;
  std::vector<std::string> warnings;
};

// Writes any job as a new run under `output`, which reports the same. Throws Error, and then leaves nothing.
Converted convert(const model::Job& job, const Path& output);

}  // namespace gpuwhy::recording
