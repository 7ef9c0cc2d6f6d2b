#pragma once

#include <optional>

#include "sampling/frame.h"
#include "sampling/memory.h"
#include "sampling/proc_file.h"

namespace gpuwhy::sampling {

// What /proc/PID/task/TID/syscall says of a thread that is off the CPU.
struct SystemCall {
  long number = -1;  // -1 outside any call: in a page fault, stopped or ended
  std::array<uint64_t, 6> arguments{};
  uint64_t sp = 0;
  uint64_t pc = 0;

  static std::optional<SystemCall> parse(const std::string& line);
  bool is_futex() const;
  Activity activity(const ProcFile& thread, const Memory& memory) const;
};

// "shard_0017.bin" becomes "shard_*.bin", so that the files of one data set add up.
std::string file_pattern(std::string_view name);

}  // namespace gpuwhy::sampling
