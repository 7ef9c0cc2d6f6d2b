#pragma once

#include "analysis/totals.h"

namespace gpuwhy::analysis {

// Charges the time in each blocking call to the kernels and copies that it waited for: those that were
// launched before it, or by it, and that ended while it waited. If its stream is known, work on other streams
// gets only time in which that stream had none running, as when one stream waits for another.
void add_waits(const IndexedProcess& indexed, Totals& totals);

}  // namespace gpuwhy::analysis
