#pragma once

#include "analysis/totals.h"

namespace gpuwhy::analysis {

// Adds MPI's and NCCL's calls by communicator, and what `rank` sent to each other rank with MPI.
void add_communication(const model::Process& process, std::optional<int64_t> rank, Totals& totals);

}  // namespace gpuwhy::analysis
