#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace gpuwhy::sampling {

// A thread at one moment: the registers that lead to its callers, and the top of its stack.
struct Snapshot {
  uint64_t pc = 0;
  uint64_t sp = 0;
  std::optional<uint64_t> fp;
  std::optional<uint64_t> link;  // the return address, where a processor keeps it in a register
  std::string stack;             // from `sp` upwards
};

}  // namespace gpuwhy::sampling
