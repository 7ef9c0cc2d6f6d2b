#pragma once

#include <optional>

#include "symbols/elf_file.h"

namespace gpuwhy::sampling {

// How to get from one instruction's frame to its caller's. The "frame address" is the caller's stack pointer.
struct Step {
  enum class Base : uint8_t { none, frame_address, sp, fp };
  struct Place {
    Base base = Base::none;
    uint64_t offset = 0;  // wraps around
  };

  Place frame_address;
  bool indirect = false;  // the frame address is stored at that place, as after realigning the stack
  Place return_address;   // none: in the link register
  Place saved_fp;         // none: unchanged
  bool outermost = false;
  uint64_t function = 0;     // where it starts, which a stripped file tells only here
  uint64_t saved_bytes = 0;  // of registers below the frame address
};

// The call frame information (.eh_frame) of a file, which must outlive it. libdw is not used for this: where
// gold has linked a library, it parses and keeps every function's entry, which takes megabytes in a large
// one.
class CallFrames {
 public:
  explicit CallFrames(const symbols::ElfFile& file);

  // Nothing if the code has no rule, or one that needs other registers.
  std::optional<Step> step_at(uint64_t address) const;

 private:
  std::string_view entries_;
  uint64_t entries_address_ = 0;
  std::string_view index_;
  uint64_t index_address_ = 0;
};

}  // namespace gpuwhy::sampling
