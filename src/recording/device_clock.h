#pragma once

#include <span>
#include <vector>

#include "model/events.h"

namespace gpuwhy::recording {

// A device stamps each command as queued during the host call that enqueues it. So the call's start and end,
// less that stamp, bound the offset from the device's clock to the host's.
//
// Given such bounds in launch order, this gives an offset for each. Neighbours share one for as long as
// their bounds agree, so that the gaps between them stay exact; when drift breaks the agreement, a new
// stretch begins. Of the offsets that fit, it takes the least, which is at most one call's prologue short,
// and never puts work before its launch or after the wait that saw it end.
std::vector<int64_t> device_clock_offsets(std::span<const model::Interval> bounds, model::Interval& carried);

// What `carried` starts as. It then holds the agreement from one batch to the next.
constexpr model::Interval kAnyOffset{INT64_MIN, INT64_MAX};

}  // namespace gpuwhy::recording
