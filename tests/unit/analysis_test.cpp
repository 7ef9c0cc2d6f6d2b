#include "node_builder.h"
#include "property.h"

namespace gpuwhy::testing {
namespace {

using namespace analysis;
using model::RangeKind;
using Charges = std::map<std::string, int64_t>;

Charges charges_us(const Report& report) {
  Charges charges;
  for (const auto& [name, ns] : report.waits.at(0).second.on) charges[name] = ns / kMicrosecond;
  return charges;
}

int64_t idle_us(const Report& report, IdleCause cause) {
  return report.ranks.at(0).gpus.at(0).idle(cause).ns / kMicrosecond;
}

}  // namespace

// The profile that puts 57 % in a synchronisation and nothing in the kernels.
TEST(Waits, AreChargedToTheKernelsWaitedFor) {
  TraceBuilder trace;
  trace.stream = model::kAnyStream;
  for (int64_t at = 0; at < 500'000; at += 1000) {
    for (int64_t index = 0; index < 4; ++index) {
      trace.kernel("stencil" + std::to_string(index), at + 2 * index, at + 10 + 200 * index,
                   at + 210 + 200 * index);
    }
    trace.wait(at + 10, at + 820);
  }
  const Report report = trace.report();
  EXPECT_EQ(
      charges_us(report),
      (Charges{{"stencil0", 100'000}, {"stencil1", 100'000}, {"stencil2", 100'000}, {"stencil3", 100'000}}));
  EXPECT_EQ(report.waits[0].second.unexplained_ns, 5000 * kMicrosecond);
}

TEST(Waits, ReachAnotherStreamOnlyWhileTheirOwnIsHeldUp) {
  TraceBuilder trace;
  trace.stream = 2;
  trace.kernel("producer", 0, 10, 100);
  trace.kernel("bystander", 2, 120, 180);
  trace.kernel("outlasts", 4, 180, 900);
  trace.stream = 1;
  trace.kernel("consumer", 6, 100, 200);
  trace.wait(10, 205);
  trace.thread = 2;
  trace.kernel("launched later", 50, 200, 203);
  EXPECT_EQ(charges_us(trace.report()), (Charges{{"producer", 90}, {"consumer", 100}}));
}

TEST(Waits, ABlockingCopyWaitsForWhatIsAheadOfIt) {
  TraceBuilder trace;
  trace.kernel("slow", 0, 5, 900);
  trace.blocking_copy(4, 10, 900, 910);
  EXPECT_EQ(charges_us(trace.report()), (Charges{{"slow", 890}, {"copy d2h", 10}}));
}

TEST(Regions, OwnWhatWasLaunchedInThemWheneverItRan) {
  TraceBuilder trace;
  trace.range("step", 0, 100, RangeKind::process_region);
  trace.range("outer", 0, 50);
  trace.range("inner", 10, 20);
  trace.range("inner", 11, 19);
  trace.kernel("a", 12, 500, 600);
  trace.kernel("b", 30, 600, 630);
  trace.thread = 2;
  trace.kernel("c", 15, 630, 637);
  Charges gpu_us;
  for (const auto& [name, stats] : trace.report().regions) gpu_us[name] = stats.gpu_ns / kMicrosecond;
  EXPECT_EQ(gpu_us, (Charges{{"step", 137}, {"outer", 130}, {"inner", 100}}));
}

TEST(Idle, EachGapGetsItsCause) {
  TraceBuilder trace;
  trace.kernel("k", 0, 5, 100);
  trace.kernel("k", 110, 115, 200);  // launched late
  trace.wait(120, 210);
  trace.kernel("k", 220, 230, 300);  // after a wait
  trace.range("read input", 300, 1290);
  trace.kernel("k", 1298, 1300, 1400);
  trace.kernel("k", 1310, 2400, 2500);  // enqueued, yet not started
  trace.compile(2500, 7500);
  trace.kernel("new", 7500, 7502, 7600);
  trace.unlinked_kernel("k", 8000, 8100);
  const Report report = trace.report();
  EXPECT_EQ(idle_us(report, IdleCause::launch), 15 + 2);
  EXPECT_EQ(idle_us(report, IdleCause::sync), 30);
  EXPECT_EQ(idle_us(report, IdleCause::host), 1000);
  EXPECT_EQ(idle_us(report, IdleCause::queued), 1000);
  EXPECT_EQ(idle_us(report, IdleCause::setup), 5000);
  EXPECT_EQ(idle_us(report, IdleCause::unknown), 400);
  EXPECT_EQ(report.ranks[0].gpus[0].idle(IdleCause::host).region.name, "read input");
}

TEST(Idle, ALongWaitOnAnIdleGpuIsNoWakeUp) {
  TraceBuilder trace;
  trace.kernel("k", 0, 5, 100);
  trace.wait(101, 50'000);
  trace.kernel("k", 50'000, 50'002, 50'100);
  EXPECT_EQ(idle_us(trace.report(), IdleCause::host), 49'902);
}

TEST(Idle, TimeWithoutRecordingIsNotIdle) {
  TraceBuilder trace;
  trace.kernel("k", 0, 5, 100);
  trace.range("", 100, 9000, RangeKind::unrecorded);
  trace.kernel("k", 9498, 9500, 9600);
  trace.range("", 9600, 20'000, RangeKind::unrecorded);
  trace.kernel("k", 20'010, 25'000, 25'100);  // behind work that was not recorded
  const GpuSummary gpu = trace.report().ranks[0].gpus[0];
  EXPECT_EQ(gpu.idle_ns, 500 * kMicrosecond);
  EXPECT_EQ(gpu.unrecorded_ns, (8900 + 15'400) * kMicrosecond);
}

TEST(Timeline, ProcessesOfARankShareTheirGpu) {
  TraceBuilder first;
  TraceBuilder second;
  first.kernel("k", 0, 10, 110);
  second.kernel("k", 0, 60, 160);
  std::vector<model::Rank> ranks;
  ranks.push_back(second.rank());
  ranks[0].processes.push_back(std::move(first.process));
  const Report report = TraceBuilder::report_on(std::move(ranks));
  ASSERT_EQ(report.ranks[0].gpus.size(), 1);
  EXPECT_EQ(report.ranks[0].gpus[0].compute_ns, 150 * kMicrosecond);
}

RC_GTEST_PROP(Timeline, ThePartsAreTheirDefinitionsInAnyOrderOfRows, (uint64_t seed)) {
  constexpr int64_t kEnd = 3000;
  const std::string names[] = {"gemm", "ncclAllReduce", "__amd_rocclr_copyBuffer"};
  Dice dice(seed);
  TraceBuilder trace;
  std::vector<int64_t> best_at(kEnd, 3);
  int64_t first = kEnd;
  int64_t last = 0;
  for (int64_t left = dice.between(1, 15); left > 0; --left) {
    const int64_t kind = dice.between(0, 2);
    const int64_t start = dice.between(0, kEnd - 300);
    const int64_t end = start + dice.between(0, 300);
    trace.thread = dice.between(1, 2);
    trace.stream = dice.between(1, 3);
    trace.kernel(names[kind], dice.between(0, start), start, end);
    trace.wait(start, start + dice.between(0, 200));
    for (int64_t us = start; us < end; ++us) best_at[us] = std::min(best_at[us], kind);
    first = std::min(first, start);
    last = std::max(last, end);
  }
  const auto ns_of = [&](int64_t kind) {
    return std::count(best_at.begin() + first, best_at.begin() + last, kind) * kMicrosecond;
  };
  const Report report = trace.report();
  const GpuSummary& gpu = report.ranks[0].gpus[0];
  RC_ASSERT(gpu.compute_ns == ns_of(0) && gpu.exposed_comm_ns == ns_of(1) && gpu.exposed_copy_ns == ns_of(2));
  RC_ASSERT(gpu.idle_ns == ns_of(3) && gpu.span_ns == (last - first) * kMicrosecond);
  RC_ASSERT(gpu.life_ns() == report.ranks[0].wall_ns);
  int64_t charged_ns = 0;
  for (const auto& [name, ns] : report.waits[0].second.on) charged_ns += ns;
  RC_ASSERT(charged_ns <= report.waits[0].second.total_ns);
}

constexpr int64_t kS = 1'000'000;

double joules_of(const analysis::Report& report, const std::string& region) {
  const Energy energy = report.energy_of(region).value_or(analysis::kNotSampled);
  EXPECT_TRUE(energy.known()) << region << ": " << energy.absence;
  return energy.joules;
}

GpuState hot_until_five(double seconds) {
  return {.watts = seconds < 5 ? 600.0 : 100.0};
}

TEST(RegionEnergy, FollowsWorkThatOutlastsItsLaunch) {
  TraceBuilder trace;
  trace.process.info.devices = {NodeBuilder::traced(0)};
  trace.range("step", kS, 9 * kS);
  trace.range("prefill", kS, kS + 100);
  trace.kernel("a", kS + 10, kS + 20, 5 * kS);
  trace.range("decode", kS + 100, 9 * kS);
  trace.kernel("b", kS + 110, 5 * kS, 9 * kS);
  trace.range("log", kS + 200, kS + 300);
  NodeBuilder node;
  node.ranks.push_back(trace.rank());
  const analysis::Report report = node.gpu_with(hot_until_five).gpu({.own = 0}).report();
  EXPECT_NEAR(joules_of(report, "prefill"), 4 * 600, 1);
  EXPECT_NEAR(joules_of(report, "decode"), 4 * 100, 1);
  EXPECT_NEAR(joules_of(report, "step"), 4 * 700, 1);
  EXPECT_EQ(joules_of(report, "log"), 0);
}

TEST(RegionEnergy, CountsOnceForRanksOnOneGpuAndAddsUpOverGpus) {
  NodeBuilder node;
  for (const int gpu : {0, 0, 1}) {
    TraceBuilder trace;
    trace.process.info.devices = {NodeBuilder::traced(gpu)};
    trace.process.info.counted = {{"step", "tokens", 50}};
    trace.range("step", kS, 3 * kS);
    trace.range("step", kS, 2 * kS);
    trace.kernel("k", kS + 10, kS + 20, 2 * kS);
    node.ranks.push_back(trace.rank(static_cast<int64_t>(node.ranks.size())));
  }
  const analysis::Report report = node.gpu({.watts = 300}).gpu({.watts = 500}).report();
  EXPECT_NEAR(joules_of(report, "step"), 2 * 800, 1);
  EXPECT_EQ(report.counted.at("step").at("tokens"), 150);
}

TEST(RegionEnergy, IsUnknownIfOneOfItsGpusWasNotSampled) {
  NodeBuilder node;
  for (const int gpu : {0, 7}) {
    TraceBuilder trace;
    trace.process.info.devices = {NodeBuilder::traced(gpu)};
    trace.range("step", kS, 3 * kS);
    trace.kernel("k", kS + 10, kS + 20, 2 * kS);
    node.ranks.push_back(trace.rank(gpu));
  }
  const analysis::Report report = node.gpu({}).report();
  EXPECT_EQ(report.energy_of("step").value_or(Energy{}).absence, "not_sampled");
  EXPECT_EQ(report.gpu_energy.value_or(Energy{}).absence, "not_sampled");
}

TEST(RegionEnergy, KeepsItsResolutionWhenALongRunIsThinnedOut) {
  TraceBuilder trace;
  trace.range("burst", 1000 * kS, 1002 * kS);
  trace.range("blink", 1001 * kS, 1001 * kS + 1000);
  NodeBuilder node;
  node.seconds = 4000;
  node.ranks.push_back(trace.rank());
  node.gpu_with(
      [](double seconds) { return GpuState{.watts = seconds > 1000 && seconds < 1002 ? 600.0 : 300.0}; });
  const analysis::Report report = node.report();
  EXPECT_NEAR(joules_of(report, "burst"), 1200, 1);
  EXPECT_NEAR(report.gpu_energy.value_or(Energy{}).joules, 4000 * 300 + 600, 1);
  EXPECT_FALSE(report.region_energy.at("burst").too_short);
  EXPECT_TRUE(report.region_energy.at("blink").too_short);
}

}  // namespace gpuwhy::testing
