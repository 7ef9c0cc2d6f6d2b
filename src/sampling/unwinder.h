#pragma once

#include <functional>

#include "sampling/address_space.h"
#include "sampling/memory.h"
#include "sampling/snapshot.h"

namespace gpuwhy::sampling {

struct NativeFrame {
  std::shared_ptr<Binary> binary;
  uint64_t address;  // in the binary; for a caller, inside its call instruction
};

// Walks a stack by call frame information, and by frame pointers where there is none.
class Unwinder {
 public:
  Unwinder(AddressSpace& space, Memory& memory) : space_(space), memory_(memory) {}

  // Innermost first, up to the first that `is_last` or that cannot be left. What lies beyond the snapshot's
  // copy is read from the process as it is now: outer frames seldom change.
  std::vector<NativeFrame> unwind(const Snapshot& snapshot,
                                  const std::function<bool(const NativeFrame&)>& is_last);

  void forget_code() { calls_.clear(); }

 private:
  struct Registers {
    uint64_t pc;
    std::optional<uint64_t> sp, fp, link;
  };
  struct Call {
    bool found = false;
    uint64_t target = 0;  // 0 if it is indirect
  };

  uint64_t word_at(uint64_t address);
  Call call_before(uint64_t address);
  std::optional<Registers> by_rule(const Registers& now, const Step& step);
  Registers by_frame_record(uint64_t record);
  std::optional<uint64_t> find_frame_record(uint64_t sp, uint64_t function, const Step& step);

  AddressSpace& space_;
  Memory& memory_;
  const Snapshot* snapshot_ = nullptr;
  std::unordered_map<uint64_t, Call> calls_;
};

}  // namespace gpuwhy::sampling
