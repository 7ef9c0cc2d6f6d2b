#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace gpuwhy::symbols {

// Finds the value whose range of addresses holds a given one.
template <class Value>
class Spans {
 public:
  void add(uint64_t start, uint64_t end, Value value) {
    // A linker leaves the descriptions of the code that it discards, at or just above 0.
    if (start > 1 && start < end) spans_.push_back({start, end, std::move(value)});
    sorted_ = false;
  }

  // Of several with one start, the one that was added last.
  Value* find(uint64_t address) {
    if (!sorted_) std::ranges::stable_sort(spans_, {}, &Span::start);
    sorted_ = true;
    const auto after = std::ranges::upper_bound(spans_, address, {}, &Span::start);
    return after != spans_.begin() && address < after[-1].end ? &after[-1].value : nullptr;
  }

 private:
  struct Span {
    uint64_t start;
    uint64_t end;
    Value value;
  };

  std::vector<Span> spans_;
  bool sorted_ = true;
};

}  // namespace gpuwhy::symbols
