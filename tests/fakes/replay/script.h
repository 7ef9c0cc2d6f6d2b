// What the stand-in CUDA and HIP replay: one event to a line, in the order of the members below, with the
// name last. tests/replay.py writes these.
#pragma once

#include <array>
#include <cstdint>
#include <ctime>
#include <fstream>
#include <string>
#include <vector>

namespace replay {

struct Event {
  std::string kind;  // call, kernel, copy or fill; a stand-in may add its own
  int64_t start;     // nanoseconds from the script's beginning
  int64_t end;
  uint64_t correlation;
  int64_t thread;  // of a call
  uint32_t device;
  uint64_t stream;
  int64_t bytes;
  std::array<uint32_t, 3> grid;  // in blocks
  std::array<uint32_t, 3> block;
  uint32_t registers;
  uint32_t shared_bytes;
  uint32_t graph;
  std::string name;  // of a copy, as in "Memcpy HtoD (Pageable -> Device)"
};

inline std::vector<Event> read_script(const char* path) {
  std::vector<Event> events;
  std::ifstream file(path);
  for (Event e{}; file >> e.kind >> e.start >> e.end >> e.correlation >> e.thread >> e.device >> e.stream >>
                  e.bytes >> e.grid[0] >> e.grid[1] >> e.grid[2] >> e.block[0] >> e.block[1] >> e.block[2] >>
                  e.registers >> e.shared_bytes >> e.graph;) {
    file.ignore();
    std::getline(file, e.name);
    events.push_back(e);
  }
  return events;
}

inline int64_t now_ns(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace replay
