#pragma once

#include "analysis/report.h"

namespace gpuwhy::analysis {

// At most five, the costliest first. Notes (severity info) are given only when there is no warning, so that
// the time of honest work never outranks a fault.
std::vector<Finding> find_causes(const Report& report);

std::vector<Finding> find_in_samples(const Report& report);

// One or two sentences to open the report with.
std::string verdict_on(const Report& report);

}  // namespace gpuwhy::analysis
