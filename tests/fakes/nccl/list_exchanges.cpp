// Prints each MPI and NCCL call of a run's folder as a line of JSON, with the columns that the report only
// sums up.
#include <cinttypes>
#include <cstdio>

#include "recording/reader.h"

using namespace gpuwhy;

namespace {

void print(int64_t rank, const model::Process& process, const model::Call& call) {
  model::Communicator on;
  for (const model::Communicator& communicator : process.info.communicators) {
    if (communicator.number == call.communicator) on = communicator;
  }
  printf(R"({"rank": %)" PRId64 R"(, "start": %)" PRId64 R"(, "name": "%s", "status": %d, "bytes": %)" PRId64
         R"(, "peer": %d, "sequence": %u, "id": %)" PRId64 R"(, "size": %)" PRId64 R"(, "place": %)" PRId64
         R"(, "communicator": "%s"})"
         "\n",
         rank, call.start, std::string(process.strings[call.name]).c_str(), call.status, call.bytes,
         static_cast<int>(call.peer) - 1, call.sequence, on.id, on.size, on.rank, on.name.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  for (const auto& load : recording::open_recording(list_folder(argv[1])).parts) {
    for (const model::Rank& rank : load().ranks) {
      for (const model::Process& process : rank.processes) {
        for (const model::Call& call : process.calls) print(rank.number.value_or(-1), process, call);
      }
    }
  }
}
