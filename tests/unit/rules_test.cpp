// Each rule has a case where it fires and one where it must not.
#include <gtest/gtest.h>

#include "base/text.h"
#include "node_builder.h"

namespace gpuwhy::testing {
namespace {

using analysis::Report;
using Ids = std::vector<std::string>;

Ids ids(const Report& report) {
  Ids found;
  for (const analysis::Finding& finding : report.findings) found.push_back(finding.id);
  return found;
}

// 200 steps: a kernel, then a gap that `fill(trace, end of the kernel, next launch)` may account for.
template <class Fill>
TraceBuilder steps(int64_t kernel_us, int64_t gap_us, Fill fill) {
  TraceBuilder trace;
  for (int64_t step = 0, at = 2; step < 200; ++step, at += kernel_us + gap_us) {
    trace.kernel("k", at - 2, at, at + kernel_us);
    fill(trace, at + kernel_us, at + kernel_us + gap_us - 2);
  }
  return trace;
}

void nothing(TraceBuilder& /*trace*/, int64_t /*end*/, int64_t /*next*/) {}

void waiting(TraceBuilder& trace, int64_t end, int64_t /*next*/) {
  trace.wait(end - 20, end + 10);
}

void loading(TraceBuilder& trace, int64_t end, int64_t next) {
  trace.range("load", end, next);
}

auto copying(int64_t bytes) {
  return [bytes](TraceBuilder& trace, int64_t end, int64_t next) {
    trace.blocking_copy(bytes, end - 20, end + 1, bytes > 4 ? next - 5 : end + 2);
  };
}

void communicating(TraceBuilder& trace, int64_t end, int64_t next) {
  trace.kernel("ncclDevKernel", end - 50, end, next);
}

}  // namespace

TEST(Rules, HotKernel) {
  const Report report = steps(1000, 3, nothing).report();
  EXPECT_EQ(ids(report), Ids{"hot-kernel"});
  EXPECT_EQ(report.findings[0].severity, analysis::Severity::info);
  EXPECT_TRUE(report.verdict.starts_with("Healthy"));

  TraceBuilder even;
  for (int64_t index = 0; index < 100; ++index) {
    even.kernel(std::to_string(index % 10), 0, 1000 * index, 1000 * index + 999);
  }
  EXPECT_EQ(ids(even.report()), Ids{});
}

TEST(Rules, LaunchBound) {
  const Report report = steps(5, 15, nothing).report();
  ASSERT_EQ(ids(report), Ids{"launch-bound"});
  EXPECT_EQ(report.findings[0].cost_ns, kMicrosecond * 199 * 15);
  EXPECT_EQ(ids(steps(100, 15, nothing).report()), Ids{"hot-kernel"});
}

TEST(Rules, SyncBound) {
  const Report report = steps(100, 40, waiting).report();
  ASSERT_EQ(ids(report), Ids{"sync-bound"});
  EXPECT_EQ(report.findings[0].cost_ns, kMicrosecond * 199 * 40);
  EXPECT_EQ(ids(steps(5000, 40, waiting).report()), Ids{"hot-kernel"});
}

TEST(Rules, CopyBound) {
  EXPECT_EQ(ids(steps(100, 150, copying(kMiB)).report()), Ids{"copy-bound"});
  EXPECT_EQ(ids(steps(10'000, 150, copying(kMiB)).report()), Ids{"hot-kernel"});
}

TEST(Rules, FetchingAScalarIsASynchronisation) {
  EXPECT_EQ(ids(steps(100, 40, copying(4)).report()), Ids{"sync-bound"});
}

TEST(Rules, GpuIdle) {
  const Report report = steps(1000, 500, loading).report();
  ASSERT_EQ(ids(report), Ids{"gpu-idle"});
  EXPECT_TRUE(contains(report.findings[0].evidence, "region 'load'"));
  EXPECT_EQ(ids(steps(20'000, 500, loading).report()), Ids{"hot-kernel"});
}

TEST(Rules, ExposedComm) {
  EXPECT_EQ(ids(steps(1000, 500, communicating).report()), Ids{"exposed-comm"});
  const auto overlapping = [](TraceBuilder& trace, int64_t end, int64_t) {
    trace.kernel("ncclDevKernel", end - 900, end - 800, end);
  };
  EXPECT_EQ(ids(steps(1000, 3, overlapping).report()), Ids{"hot-kernel"});
}

TEST(Rules, SlowStartup) {
  const auto after_compiling = [](int64_t compile_us, int64_t kernel_us) {
    TraceBuilder trace;
    trace.compile(0, compile_us);
    trace.kernel("k", compile_us, compile_us + 2, compile_us + kernel_us);
    return trace.report();
  };
  const Report report = after_compiling(30'000'000, 1'000'000);
  ASSERT_EQ(ids(report), Ids{"slow-startup"});
  EXPECT_TRUE(contains(report.findings[0].evidence, "in build"));
  EXPECT_EQ(after_compiling(2'000'000, 1'000'000).findings.at(0).severity, analysis::Severity::info);
  EXPECT_EQ(ids(after_compiling(30'000'000, 300'000'000)), Ids{"hot-kernel"});
}

TEST(Rules, WhatWeCausedIsDiscounted) {
  TraceBuilder some = steps(5, 15, nothing);
  some.process.info.costs.launch_ps = 5'000'000;
  EXPECT_EQ(some.report().findings.at(0).cost_ns, kMicrosecond * 199 * 10);
  TraceBuilder all = steps(5, 15, nothing);
  all.process.info.costs.launch_ps = 14'000'000;
  EXPECT_EQ(ids(all.report()), Ids{"hot-kernel"});
}

TEST(Rules, AJobLosesWhatItsWorstRankLoses) {
  std::vector<model::Rank> ranks;
  ranks.push_back(steps(1000, 3, nothing).rank(0));
  ranks.push_back(steps(1000, 500, loading).rank(1));
  ranks.push_back(steps(1000, 900, loading).rank(2));
  const Report report = TraceBuilder::report_on(std::move(ranks));
  ASSERT_EQ(ids(report), Ids{"gpu-idle"});
  EXPECT_EQ(report.findings[0].cost_ns, kMicrosecond * 199 * 900);
  EXPECT_EQ(report.findings[0].ranks, (std::vector<int64_t>{1, 2}));
}

TEST(Rules, AGpuThatIsHardlyUsedRaisesNoAlarm) {
  TraceBuilder trace = steps(1000, 3, nothing);
  trace.device = 1;
  trace.stream = 2;
  trace.kernel("side", 10, 12, 20);
  trace.kernel("side", 190'000, 190'002, 190'010);
  EXPECT_EQ(ids(trace.report()), Ids{"hot-kernel"});
}

TEST(Rules, UnevenGpus) {
  const auto with_second_gpu = [](int64_t busy_us) {
    TraceBuilder trace = steps(1000, 3, nothing);
    trace.device = 1;
    trace.kernel("k", 10, 12, 12 + busy_us);
    return trace.report();
  };
  const Report report = with_second_gpu(20'000);
  ASSERT_EQ(ids(report), Ids{"uneven-gpus"});
  EXPECT_EQ(report.findings[0].cost_ns, 90 * kMillisecond);
  EXPECT_EQ(ids(with_second_gpu(180'000)), Ids{"hot-kernel"});
}

TEST(Rules, UnfinishedWork) {
  const auto ended_after = [](int64_t silence_ns) {
    model::Rank rank = steps(1000, 3, nothing).rank();
    model::ProcessInfo& info = rank.processes[0].info;
    info.open = {{.kind = model::OpenKind::work, .name = "stuck"}, {.name = "solve", .thread = 1}};
    info.last_seen_ns = rank.life.end += silence_ns;
    std::vector<model::Rank> ranks;
    ranks.push_back(std::move(rank));
    return TraceBuilder::report_on(std::move(ranks));
  };
  const Report report = ended_after(60 * kSecond);
  ASSERT_EQ(ids(report), Ids{"unfinished-work"});
  EXPECT_EQ(report.findings[0].cost_ns, 60 * kSecond);
  EXPECT_EQ(report.idle[0].first.region, "solve");
  EXPECT_TRUE(report.regions.empty());
  EXPECT_EQ(ids(ended_after(kMillisecond)), Ids{"hot-kernel"});
}

TEST(Rules, BuildingAtEveryStepIsNoSetUp) {
  const auto building = [](TraceBuilder& trace, int64_t end, int64_t next) { trace.compile(end, next); };
  const Report report = steps(1000, 9000, building).report();
  ASSERT_EQ(ids(report), Ids{"gpu-idle"});
  EXPECT_TRUE(contains(report.findings[0].evidence, "in build"));
}

Report on_gpu(const GpuState& state) {
  return NodeBuilder().gpu(state).report();
}

bool is_warning(const Report& report) {
  return report.findings.at(0).severity == analysis::Severity::warning;
}

TEST(Throttled, CostsWhatTheClockLostAgainstItsHealthySelf) {
  const auto heating = [](double seconds) {
    return seconds < 10
               ? GpuState{.clock_mhz = 1600, .throttle = kThrottlePower}
               : GpuState{
                     .clock_mhz = 800, .throttle = kThrottleThermal | kThrottlePower, .temperature_c = 88};
  };
  const Report report = NodeBuilder().gpu_with(heating).report();
  ASSERT_EQ(ids(report), Ids{"throttled"});
  EXPECT_TRUE(is_warning(report) && contains(report.findings[0].title, "(thermal)"));
  EXPECT_NEAR(report.findings[0].cost_ns, 5 * kSecond, kMillisecond);
  EXPECT_TRUE(
      contains(on_gpu({.clock_mhz = 500, .throttle = kThrottlePowerBrake}).findings.at(0).title, "brake"));
  EXPECT_FALSE(is_warning(on_gpu({.clock_mhz = 1200, .throttle = kThrottleClockLimit})));
}

TEST(Throttled, APowerCapIsAFaultOnlyWhereItIsLowerThanItsNeighbours) {
  const GpuState capped{.watts = 250, .clock_mhz = 700, .throttle = kThrottlePower, .cap_w = 250};
  EXPECT_FALSE(is_warning(on_gpu(capped)));
  EXPECT_TRUE(is_warning(NodeBuilder().gpu(capped).gpu({}).report()));
  EXPECT_EQ(ids(on_gpu({.watts = 700, .clock_mhz = 1300, .throttle = kThrottlePower})), Ids{});
}

TEST(Throttled, NotWhenIdleOrBriefOrSomeoneElsesOrCool) {
  const GpuState hot{.clock_mhz = 800, .throttle = kThrottleThermal};
  EXPECT_EQ(ids(on_gpu({.utilization = 0, .clock_mhz = 210, .throttle = kThrottleThermal})), Ids{});
  EXPECT_EQ(
      ids(NodeBuilder().gpu_with([&](double seconds) { return seconds < 0.5 ? hot : GpuState{}; }).report()),
      Ids{});
  EXPECT_EQ(ids(NodeBuilder()
                    .gpu({})
                    .gpu({.clock_mhz = 800, .throttle = kThrottleThermal, .own = 0, .other = 1})
                    .report()),
            Ids{});
  NodeBuilder radeon;
  radeon.vendor = "amd";
  EXPECT_EQ(ids(radeon.gpu(hot).report()), Ids{});
}

TEST(UnusedGpu, FiresForAnIdleGpuOfAnAllocation) {
  const Report report = NodeBuilder().gpu({}).gpu(kIdleGpu).gpu(kIdleGpu).gpu(kIdleGpu).report();
  ASSERT_EQ(ids(report), Ids{"unused-gpu"});
  EXPECT_EQ(report.findings[0].cost_ns, 15 * kSecond);
  EXPECT_NEAR(report.gpu_energy.value_or(Energy{}).joules, 20 * (600 + 3 * 70), 1);
}

TEST(UnusedGpu, NotOnAWorkstationNorForOthersGpusNorForAnotherModel) {
  NodeBuilder workstation;
  workstation.allocated = false;
  EXPECT_EQ(ids(workstation.gpu({}).gpu(kIdleGpu).report()), Ids{});
  for (const GpuState& theirs : {GpuState{.own = 0, .other = 1}, GpuState{.own = 0},
                                 GpuState{.utilization = 0, .own = 0, .unknown = 1}}) {
    const Report report = NodeBuilder().gpu({}).gpu(theirs).report();
    EXPECT_EQ(ids(report), Ids{});
    EXPECT_NEAR(report.gpu_energy.value_or(Energy{}).joules, 20 * 600, 1);
  }
  NodeBuilder mixed;
  mixed.gpu({}).name = "display adapter";
  EXPECT_EQ(ids(mixed.gpu(kIdleGpu).report()), Ids{});
  EXPECT_EQ(ids(NodeBuilder().gpu(kIdleGpu).gpu(kIdleGpu).report()), Ids{});
}

Report with_failed_allocations(int count, double memory_share) {
  TraceBuilder trace;
  for (; count > 0; --count) {
    trace.process.calls.push_back({.name = trace.process.strings.intern("cudaMalloc"), .status = 2});
  }
  NodeBuilder node;
  node.ranks.push_back(trace.rank());
  return node.gpu({.memory_share = memory_share}).report();
}

TEST(MemoryNearlyFull, FiresWithFailedAllocationsOrGrowthOrAFailedJob) {
  const Ids full{"memory-nearly-full"};
  EXPECT_EQ(ids(with_failed_allocations(40, 0.99)), full);
  EXPECT_TRUE(is_warning(with_failed_allocations(40, 0.99)));
  EXPECT_EQ(ids(NodeBuilder()
                    .gpu_with([](double seconds) { return GpuState{.memory_share = 0.5 + seconds / 42}; })
                    .report()),
            full);
  NodeBuilder failed;
  failed.exit_code = 1;
  EXPECT_EQ(ids(failed.gpu({.memory_share = 0.99}).report()), full);
}

TEST(MemoryNearlyFull, NotForPoolsAndCaches) {
  const auto filling = [](double seconds) {
    return GpuState{.memory_share = std::clamp(seconds / 6, 0.0, 0.99)};
  };
  EXPECT_EQ(ids(NodeBuilder().gpu_with(filling).report()), Ids{});
  EXPECT_EQ(ids(with_failed_allocations(3, 0.99)), Ids{});
  EXPECT_EQ(ids(with_failed_allocations(40, 0.5)), Ids{});
}

TEST(HollowUtilization, FiresOnFewActiveSmsOrElseOnLowPower) {
  EXPECT_EQ(ids(on_gpu({.watts = 130, .sm_active = 2})), Ids{"hollow-utilization"});
  EXPECT_TRUE(is_warning(on_gpu({.watts = 130, .sm_active = 2})));
  EXPECT_FALSE(is_warning(on_gpu({.watts = 130})));
}

TEST(HollowUtilization, NotForFullSmsOrMemoryBoundWorkOrAnIdleGpu) {
  EXPECT_EQ(ids(on_gpu({.watts = 180, .sm_active = 85})), Ids{});
  EXPECT_EQ(ids(on_gpu({.watts = 180, .memory_activity = 70})), Ids{});
  EXPECT_EQ(ids(on_gpu({.watts = 130, .utilization = 20, .sm_active = 2})), Ids{});
}

}  // namespace gpuwhy::testing
