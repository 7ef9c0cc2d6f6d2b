#pragma once

#include "analysis/report.h"

namespace gpuwhy::analysis {

// Adds a warning for each way in which the report may be incomplete.
void warn_of_losses(const model::Job& job, Report& report);

// "0-3, 7" for sorted numbers.
std::string format_ranks(const std::vector<int64_t>& ranks);

}  // namespace gpuwhy::analysis
