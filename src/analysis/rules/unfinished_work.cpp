#include "analysis/rules/rule.h"

namespace gpuwhy::analysis {

// A job that is ended in full flight always has some work open. It is stuck only if none finished for a
// while.
std::optional<Finding> unfinished_work(const RankSummary& rank) {
  constexpr int64_t kLeastSilenceNs = kSecond;
  const OpenWork* work = oldest_open_work(rank, model::OpenKind::work);
  if (work == nullptr) return std::nullopt;
  int64_t silence_ns = rank.gpus.empty() ? work->open_ns : 0;
  for (const GpuSummary& gpu : rank.gpus) silence_ns = std::max(silence_ns, gpu.unfinished_ns);
  // A completion that was dropped leaves its launch open for ever.
  if (silence_ns < kLeastSilenceNs || rank.costs.dropped > 0) return std::nullopt;

  const bool running = rank.ending.status == model::Status::running;
  const OpenWork* call = oldest_open_work(rank, model::OpenKind::call);
  const std::string name = kernel_in_prose(work->item.name);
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
