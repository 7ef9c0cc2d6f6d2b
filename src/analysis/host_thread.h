#pragma once

#include "analysis/indexed_process.h"

namespace gpuwhy::analysis {

// What one thread was doing, for windows that come in order of time.
class HostThread {
 public:
  struct Doing {
    const std::string* region;    // null if none
    const std::string* activity;  // a runtime call, else an operator, else a Python function; null if none
    const model::Call* call;
    Interval when;
  };

  HostThread(const IndexedProcess& process, uint32_t thread)
      : process_(process),
        calls_ahead_(process.calls_of(thread)),
        calls_(process.calls_of(thread)),
        own_regions_(process.ranges_of(model::RangeKind::region, thread)),
        regions_(own_regions_),
        process_regions_(process.ranges_of(model::RangeKind::process_region, thread)),
        operations_(process.ranges_of(model::RangeKind::operation, thread)),
        frames_(process.ranges_of(model::RangeKind::frame, thread)),
        samples_{process.ranges_of(model::RangeKind::running, thread),
                 process.ranges_of(model::RangeKind::blocked, thread)} {}

  // `visit(call or null, ns)`. It keeps its own place, so describe() can follow on the same window.
  template <class Visit>
  void survey(Interval window, Visit visit) {
    calls_ahead_.cover(window, [&](const model::Call* call, Interval piece) { visit(call, piece.length()); });
  }

  // `visit(Doing, ns)`.
  template <class Visit>
  void describe(Interval window, Visit visit) {
    first_of(regions_, process_regions_, window, [&](const std::string* region, Interval in_region) {
      calls_.cover(in_region, [&](const model::Call* call, Interval piece) {
        if (call != nullptr)
          return visit(Doing{region, &process_.text(call->name), call, piece}, piece.length());
        first_of(operations_, frames_, piece, [&](const std::string* activity, Interval part) {
          visit(Doing{region, activity, nullptr, part}, part.length());
        });
      });
    });
  }

  // `visit(stack, ns that it stands for)` for each sample that was taken within the window.
  template <class Visit>
  void for_each_sample(Interval window, Visit visit) {
    for (std::span<const model::Range>& ahead : samples_) {
      for (; !ahead.empty() && ahead[0].start < window.end; ahead = ahead.subspan(1)) {
        if (ahead[0].start >= window.start)
          visit(process_.text(ahead[0].name), ahead[0].end - ahead[0].start);
      }
    }
  }

  int64_t regions_begun(Interval window) const {
    const auto before = [&](int64_t time) {
      return std::partition_point(own_regions_.begin(), own_regions_.end(),
                                  [&](const auto& row) { return row.start < time; });
    };
    return before(window.end) - before(window.start);
  }

 private:
  using Ranges = Innermost<model::Range>;

  template <class Visit>
  void first_of(Ranges& preferred, Ranges& fallback, Interval window, Visit visit) {
    preferred.cover(window, [&](const model::Range* range, Interval piece) {
      if (range != nullptr) return visit(&process_.text(range->name), piece);
      fallback.cover(piece, [&](const model::Range* other, Interval part) {
        visit(other != nullptr ? &process_.text(other->name) : nullptr, part);
      });
    });
  }

  const IndexedProcess& process_;
  Innermost<model::Call> calls_ahead_;
  Innermost<model::Call> calls_;
  std::span<const model::Range> own_regions_;
  Ranges regions_;
  Ranges process_regions_;
  Ranges operations_;
  Ranges frames_;
  std::span<const model::Range> samples_[2];
};

}  // namespace gpuwhy::analysis
