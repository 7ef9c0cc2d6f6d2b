#pragma once

#include "analysis/gpu_summary.h"

namespace gpuwhy::analysis {

// Gives every moment of `life` in which the GPU had no work a cause, from what the thread that launched the
// next work was doing (docs/report.md). `work` is sorted by start. Fills the idle shares and `unrecorded_ns`.
void explain_idle_time(const std::vector<PlacedWork>& work, Interval life, GpuSummary& gpu, Totals& totals);

}  // namespace gpuwhy::analysis
