#pragma once

#include "recording/file_index.h"

namespace gpuwhy::recording {

// The samples in the files of one run, sorted by node. Only one block of each file is in memory at a time.
std::vector<model::NodeTelemetry> gather_telemetry(std::vector<FileIndex>& files);

}  // namespace gpuwhy::recording
