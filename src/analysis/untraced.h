// Why a report has less GPU work than the program did.
#pragma once

#include "analysis/report.h"

namespace gpuwhy::analysis {

// For each GPU runtime that was loaded, was to be traced, and gave nothing.
void warn_of_untraced_runtimes(Report& report);

// The verdict on a run without GPU work.
std::string why_no_work(const Report& report);

}  // namespace gpuwhy::analysis
