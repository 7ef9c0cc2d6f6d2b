#include "property.h"
#include "recording/open_launches.h"
#include "trace_builder.h"

namespace gpuwhy::testing {
namespace {

using model::RangeKind;

bool has_finding(const analysis::Report& report, std::string_view id) {
  return std::any_of(report.findings.begin(), report.findings.end(),
                     [&](const auto& finding) { return finding.id == id; });
}

// Launches 1 to `count` on one stream, of which a wait saw `settled` end and `delivered` have their records.
RC_GTEST_PROP(OpenLaunches, DoNotDependOnTheOrderOfDelivery, (uint64_t seed)) {
  Dice dice(seed);
  const int64_t count = dice.between(1, 40);
  const int64_t settled = dice.between(0, count);
  const int64_t delivered = dice.between(0, count);
  std::vector<int> steps(count, 0);
  for (int launch = 1; launch <= delivered; ++launch) steps.push_back(launch);
  std::shuffle(steps.begin(), steps.end(), dice.engine());

  recording::OpenLaunches launches;
  int64_t enqueued = 0;
  for (const int step : steps) {
    if (step != 0) {
      launches.deliver(step);
    } else {
      ++enqueued;
      launches.enqueue({{0, 7}, static_cast<uint64_t>(enqueued), enqueued * 10, 0}, std::to_string(enqueued));
      if (enqueued == settled)
        launches.settle({{0, dice.bits() % 2 == 0 ? 0U : 7U}, 0, enqueued * 10 + 5, 0});
    }
    model::ProcessInfo meanwhile;
    if (dice.bits() % 2 == 0) launches.describe(meanwhile);
  }
  model::ProcessInfo info;
  launches.describe(info);
  const int64_t finished = std::max(settled, delivered);
  RC_ASSERT(info.costs.held_back == finished - delivered);
  RC_ASSERT(info.open.size() == (finished < count ? 1U : 0U));
  if (finished == count) return;
  RC_ASSERT(info.open[0].name == std::to_string(finished + 1));
  RC_ASSERT(info.open[0].count == count - finished);
}

RC_GTEST_PROP(Samples, OnlyDivideTheIdleTime, (uint64_t seed)) {
  Dice dice(seed);
  TraceBuilder trace;
  trace.kernel("k", 0, 2, 10);
  trace.kernel("k", 100'000, 100'002, 100'010);
  for (int64_t time = 20; time < 99'000; time += dice.between(1, 30'000)) {
    trace.range(std::to_string(dice.between(0, 4)) + "\nmain", time, time + dice.between(0, 40'000),
                dice.bits() % 2 == 0 ? RangeKind::running : RangeKind::blocked);
  }
  int64_t idle_ns = 0;
  for (const auto& [key, ns] : trace.report().idle) {
    RC_ASSERT(ns > 0);
    if (key.cause == analysis::IdleCause::host) idle_ns += ns;
  }
  RC_ASSERT(idle_ns == 99'992 * kMicrosecond);
}

TEST(Samples, CountOnlyIfTakenInAGapOnTheLaunchingThread) {
  TraceBuilder trace;
  for (int64_t start = 0; start < 200'000; start += 20'000) {
    trace.kernel("k", start, start + 2, start + 10'000);
    trace.range("overlapped\nmain", start + 9'000, start + 19'000, RangeKind::running);
    trace.range("read data.bin, in load\nmain\nload", start + 15'000, start + 25'000, RangeKind::blocked);
    trace.thread = 2;
    trace.range("logger\nmain", start + 15'000, start + 35'000, RangeKind::running);
    trace.thread = 1;
  }
  const analysis::Report report = trace.report();
  EXPECT_EQ(report.idle[0].first,
            (analysis::IdleKey{analysis::IdleCause::host, "", "read data.bin, in load", true}));
  EXPECT_EQ(report.idle[0].second, 90 * kMillisecond);
  EXPECT_NE(report.findings.at(0).fix.find("waits for a file"), std::string::npos);
}

TEST(Communication, IsNamedAsTheCauseOfIdleTime) {
  TraceBuilder trace;
  for (int64_t start = 0; start < 200'000; start += 20'000) {
    trace.kernel("k", start, start + 2, start + 10'000);
    trace.process.calls.push_back({.start = (start + 10'000) * kMicrosecond,
                                   .end = (start + 19'000) * kMicrosecond,
                                   .name = trace.process.strings.intern("MPI_Allreduce"),
                                   .thread = 1,
                                   .kind = model::CallKind::collective});
  }
  EXPECT_EQ(trace.report().findings.at(0).title, "The GPU sits idle while the host communicates");
}

// One GPU was done early, and the other is busy to the end with a queue that was filled at the start.
TEST(OpenWork, IsHeldOnlyAgainstItsOwnGpu) {
  for (const int64_t device : {0, 1}) {
    TraceBuilder trace;
    trace.process.info.devices = {{.ordinal = 0}, {.ordinal = 1}};
    trace.kernel("early", 0, 2, 1000);
    trace.device = 1;
    trace.kernel("long", 5, 10, 5'000'000);
    trace.process.info.last_seen_ns = 5 * kSecond;
    trace.process.info.open.push_back(
        {.kind = model::OpenKind::work, .name = "next", .start_ns = 10'000, .device = device});
    EXPECT_EQ(has_finding(trace.report(), "unfinished-work"), device == 0);
  }
}

}  // namespace
}  // namespace gpuwhy::testing
