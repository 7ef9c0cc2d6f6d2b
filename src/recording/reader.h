#pragma once

#include "base/file.h"
#include "model/job.h"

namespace gpuwhy::recording {

// The files of one run as a job, with each process put in its rank. Throws Error if they are all empty or
// foreign, or belong to different runs.
model::Job open_recording(const std::vector<Path>& files);

}  // namespace gpuwhy::recording
