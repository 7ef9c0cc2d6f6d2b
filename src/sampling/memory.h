#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace gpuwhy::sampling {

// Another process's memory, read while it runs. Nothing found in it can be trusted.
class Memory {
 public:
  explicit Memory(int pid) : pid_(pid) {}

  // As much as is mapped, up to 64 KiB.
  std::string copy(uint64_t address, size_t bytes) const;
  bool is_refused() const;

  // 0 where nothing is mapped. Neighbouring values come from one copy, until forget().
  template <class Value = uint64_t>
  Value get(uint64_t address) {
    Value value{};
    fetch(address, &value, sizeof value);
    return value;
  }
  void forget() { blocks_used_ = 0; }

 private:
  struct Block {
    uint64_t address;
    std::array<char, 1024> bytes;
  };

  void fetch(uint64_t address, void* into, size_t bytes);

  int pid_;
  std::array<Block, 16> blocks_{};
  size_t blocks_used_ = 0;
};

}  // namespace gpuwhy::sampling
