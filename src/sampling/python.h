#pragma once

#include "sampling/address_space.h"
#include "sampling/python_layout.h"
#include "sampling/unwinder.h"

namespace gpuwhy::sampling {

// The CPython in a process, read from outside while it runs.
class Python {
 public:
  Python(const Region& interpreter, Memory& memory);

  bool is_at(const Region& region) const { return region.binary == binary_ && region.bias == bias_; }
  bool is_readable() const { return readable_; }
  bool holds(const NativeFrame& frame) const { return frame.binary == binary_; }
  bool runs_bytecode(const NativeFrame& frame) const;
  // The GIL is the one thing in there that a thread waits for at length.
  bool is_in_runtime(uint64_t address) const { return address - bias_ - runtime_.address < runtime_.size; }

  // Innermost first; empty for a thread that runs no Python. `tid` is the process's own id for the thread.
  std::vector<Frame> frames_of(int tid);

 private:
  struct Code {
    std::array<uint64_t, 4> fingerprint{};  // since another may come to lie at its address
    Frame frame;
    std::string lines;
  };

  bool is_thread(uint64_t state, int tid);
  uint64_t top_frame(uint64_t state);
  uint64_t find_thread(int tid);
  bool walk(uint64_t frame, std::vector<Frame>& frames);
  int64_t instruction_index(uint64_t frame, uint64_t code);
  const Code* code_at(uint64_t address);
  std::string text_at(uint64_t address);

  std::shared_ptr<Binary> binary_;
  uint64_t bias_;
  Memory& memory_;
  symbols::Symbol runtime_;
  symbols::Symbol evaluator_;
  bool readable_ = false;
  PythonLayout layout_;
  uint64_t code_type_ = 0;
  std::unordered_map<int, uint64_t> threads_;
  std::unordered_map<uint64_t, Code> codes_;
  size_t code_bytes_ = 0;
};

}  // namespace gpuwhy::sampling
