#include "analysis/communication.h"

namespace gpuwhy::analysis {

void add_communication(const model::Process& process, std::optional<int64_t> rank, Totals& totals) {
  std::map<std::pair<model::StringId, uint32_t>, Stats> by_communicator;
  for (const model::Call& call : process.calls) {
    if (call.open || !model::is_communication(call.kind)) continue;
    const Stats stats{.calls = 1,
                      .total_ns = call.end - call.start,
                      .bytes = call.status == 0 ? std::max<int64_t>(call.bytes, 0) : 0};
    by_communicator[{call.name, call.communicator}].merge(stats);
    // NCCL's peers are ranks of their communicator, which need not be the job's.
    if (rank && call.kind == model::CallKind::send && call.peer != 0 && call.status == 0 &&
        process.strings[call.name].starts_with("MPI")) {
      totals.peers[{*rank, call.peer - 1}].merge(stats);
    }
  }
  std::map<int64_t, model::Communicator> communicators;
  for (const model::Communicator& communicator : process.info.communicators)
    communicators[communicator.number] = communicator;
  for (const auto& [key, stats] : by_communicator) {
    const model::Communicator& communicator = communicators[key.second];
    totals.communication[{process.strings[key.first], communicator.name, communicator.size}].merge(stats);
  }
}

}  // namespace gpuwhy::analysis
