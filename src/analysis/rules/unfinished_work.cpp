#include "analysis/rules/rule.h"

namespace gpuwhy::analysis {

namespace {

// How long its GPU had finished nothing.
int64_t silence_around(const OpenWork& open, const RankSummary& rank) {
  if (open.item.kind != model::OpenKind::work) return 0;
  std::optional<int64_t> silence_ns;
  for (const GpuSummary& gpu : rank.gpus) {
    if (open.runs_on(gpu.device_key)) silence_ns = std::max(silence_ns.value_or(0), gpu.unfinished_ns);
  }
  return std::min(silence_ns.value_or(open.quiet_ns), open.quiet_ns);
}

}  // namespace

// A job that is ended in full flight always has some work open. It is stuck only if none finished for a
// while.
std::optional<Finding> unfinished_work(const RankSummary& rank) {
  constexpr int64_t kLeastSilenceNs = kSecond;
  const OpenWork* work = nullptr;
  int64_t silence_ns = 0;
  for (const OpenWork& open : rank.open) {
    const int64_t ns = silence_around(open, rank);
    if (work == nullptr || std::pair(ns, open.open_ns) > std::pair(silence_ns, work->open_ns)) {
      work = &open;
      silence_ns = ns;
    }
  }
  // A completion that was dropped leaves its launch open for ever.
  if (work == nullptr || silence_ns < kLeastSilenceNs || rank.costs.dropped > 0) return std::nullopt;

  const bool running = rank.ending.status == model::Status::running;
  const OpenWork* call = oldest_open_work(rank, model::OpenKind::call);
  std::string name = kernel_in_prose(work->item.name);
  // A vendor's tracer holds back what finished just before it too.
  if (work->item.last_enqueued_ns != 0 && work->item.count > 1) name += " or a launch after it";
  return Finding{
      .id = "unfinished-work",
      .severity = running ? Severity::info : Severity::warning,
      .title = running ? fmt::format("{} has not finished yet", name)
                       : fmt::format("The run ended before {} finished", name),
      .evidence = fmt::format(
          "It was launched {} before the last sign of life, and no work finished in the last {}.{}",
          format_duration(work->open_ns), format_duration(silence_ns),
          call == nullptr ? ""
                          : fmt::format(" The host had been in {} for {}.", kernel_in_prose(call->item.name),
                                        format_duration(call->open_ns))),
      .fix =
          "Unless it is meant to run that long, it either loops for ever or never started: look for an event "
          "that it waits for, or a queue that was not flushed.",
      .cost_ns = silence_ns};
}

}  // namespace gpuwhy::analysis
