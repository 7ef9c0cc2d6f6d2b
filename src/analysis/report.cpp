#include "analysis/report.h"

#include <mutex>
#include <set>

#include "analysis/losses.h"
#include "analysis/rules/rules.h"
#include "analysis/untraced.h"
#include "base/parallel.h"

namespace gpuwhy::analysis {
namespace {

using model::Status;

template <class Map, class Cost>
auto ranked(Map& values, Cost cost) {
  std::vector<std::pair<typename Map::key_type, typename Map::mapped_type>> rows;
  rows.reserve(values.size());
  while (!values.empty()) {
    auto node = values.extract(values.begin());
    rows.emplace_back(std::move(node.key()), std::move(node.mapped()));
  }
  std::sort(rows.begin(), rows.end(), [&](const auto& a, const auto& b) {
    return cost(a.second) != cost(b.second) ? cost(a.second) > cost(b.second) : a.first < b.first;
  });
  return rows;
}

void rank_totals(Totals& totals, Report& report) {
  const auto by_time = [](const auto& stats) { return stats.total_ns; };
  report.kernels = ranked(totals.kernels, by_time);
  report.copies = ranked(totals.copies, by_time);
  report.api = ranked(totals.api, by_time);
  report.regions = ranked(totals.regions, by_time);
  const auto by_calls = [](const Stats& stats) { return stats.calls; };
  report.marks = ranked(totals.marks, by_calls);
  report.counts = ranked(totals.counts, by_calls);
  report.communication = ranked(totals.communication, by_time);
  report.peers = ranked(totals.peers, [](const Stats& stats) { return stats.bytes; });
  report.samples = ranked(totals.samples, by_time);
  for (auto& [name, stats] : ranked(totals.waits, by_time)) {
    WaitSummary wait{stats.calls, stats.total_ns, stats.total_ns,
                     ranked(stats.on, [](int64_t ns) { return ns; })};
    for (const auto& [work, ns] : wait.on) wait.unexplained_ns -= std::min(ns, wait.unexplained_ns);
    report.waits.emplace_back(name, std::move(wait));
  }
  report.idle.assign(totals.idle.begin(), totals.idle.end());
  std::stable_sort(report.idle.begin(), report.idle.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
}

int badness(const model::Ending& ending) {
  if (ending.status == Status::running) return 4;
  if (ending.status == Status::signaled) return 3;
  if (ending.exit_code.value_or(0) != 0) return 2;
  return ending.status == Status::lost ? 1 : 0;
}

// A command that launched the ranks speaks for the job. If each rank has its own, the worst ending does.
void describe_run(const model::Job& job, Report& report) {
  RunSummary& run = report.run;
  run.path = job.path;
  run.ending.status = Status::lost;
  for (const RankSummary& rank : report.ranks) run.wall_ns = std::max(run.wall_ns, rank.wall_ns);
  const model::Command* chosen = nullptr;
  std::set<std::string> libraries;
  const auto precedence = [](const model::Command& command) {
    return std::tuple(command.rank.has_value(), command.rank ? -badness(command.ending) : 0, command.rank,
                      saturating_add(command.start_ns, command.wall_offset_ns));
  };
  for (const model::Command& command : job.commands) {
    if (chosen == nullptr || precedence(command) < precedence(*chosen)) chosen = &command;
    run.wall_ns = std::max(run.wall_ns, command.last_seen_ns - command.start_ns);
    libraries.insert(command.libraries.begin(), command.libraries.end());
    report.overhead.collector_cpu_ns =
        saturating_add(report.overhead.collector_cpu_ns, command.collector_cpu_ns);
  }
  run.libraries.assign(libraries.begin(), libraries.end());
  if (chosen == nullptr) return;
  run.id = chosen->run_id;
  run.arguments = chosen->arguments;
  run.ending = chosen->ending;
  run.sources_wanted = chosen->sources;
}

void gather_ranks(Report& report) {
  std::stable_sort(report.ranks.begin(), report.ranks.end(), [](const RankSummary& a, const RankSummary& b) {
    return std::tuple(!a.number, a.number, std::string_view(a.origin)) <
           std::tuple(!b.number, b.number, std::string_view(b.origin));
  });
  std::set<std::string> sources;
  std::set<std::string_view> devices;
  std::set<std::string_view> warnings;
  for (const RankSummary& rank : report.ranks) {
    report.overhead.events += rank.events;
    merge_costs(report.overhead.costs, rank.costs);
    sources.insert(rank.sources.begin(), rank.sources.end());
    for (const std::string& warning : rank.warnings) {
      if (warnings.insert(warning).second) report.warnings.push_back(warning);
    }
    for (const GpuSummary& gpu : rank.gpus) {
      if (devices.insert(gpu.device_key).second) {
        report.devices.push_back({gpu.device, rank.host, gpu.device_key});
      }
    }
  }
  report.run.sources_seen.assign(sources.begin(), sources.end());
}

}  // namespace

Report analyse(const model::Job& job) {
  struct Summarised {
    std::vector<RankSummary> ranks;
    std::vector<std::string> warnings;
    int64_t events_lost = 0;
  };
  std::vector<Summarised> parts(job.parts.size());
  Totals totals;
  std::mutex totals_mutex;
  parallel_for(parts.size(), [&](size_t index) {
    model::Part part = job.parts[index]();
    Totals own;
    parts[index] = {{}, std::move(part.warnings), part.events_lost};
    for (model::Rank& rank : part.ranks) parts[index].ranks.push_back(summarise_rank(rank, own));
    const std::lock_guard lock(totals_mutex);
    totals.merge(std::move(own));
  });

  Report report{.warnings = job.warnings};
  int64_t events_lost = job.events_lost;
  for (Summarised& part : parts) {
    std::move(part.ranks.begin(), part.ranks.end(), std::back_inserter(report.ranks));
    std::move(part.warnings.begin(), part.warnings.end(), std::back_inserter(report.warnings));
    events_lost = saturating_add(events_lost, part.events_lost);
  }
  gather_ranks(report);
  describe_run(job, report);
  rank_totals(totals, report);
  warn_of_losses(job, report);
  warn_of_untraced_runtimes(report);
  merge_costs(report.overhead.costs, {.dropped = events_lost});
  report.findings = find_causes(report.ranks);
  report.verdict = verdict_on(report);
  return report;
}

}  // namespace gpuwhy::analysis
