#pragma once

#include <cstdint>

namespace gpuwhy::agent {

// Times the real hot path in this process, for the overhead receipt. Takes some tens of microseconds.
// Call it while the segment is new: gate open, and not yet seen by a reader.
uint64_t calibrate_event_cost_ps();

}  // namespace gpuwhy::agent
