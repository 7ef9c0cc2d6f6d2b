// Standing in front of a library whose functions return an int and take only integers and pointers. On x86-64
// and aarch64 each of those fills one register or stack slot, so a hook needs no header to pass them on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "agent/core/system.h"

namespace gpuwhy::agent {

// The upper half is garbage if the argument is an int.
using Word = uint64_t;

constexpr size_t kMostArguments = 13;

inline int call_with(void* function, const Word* a, size_t count) {
  using W = Word;
  if (count <= 6)
    return reinterpret_cast<int (*)(W, W, W, W, W, W)>(function)(a[0], a[1], a[2], a[3], a[4], a[5]);
  return reinterpret_cast<int (*)(W, W, W, W, W, W, W, W, W, W, W, W, W)>(function)(
      a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12]);
}

constexpr uint8_t kAbsent = UINT8_MAX;

// Of `name` in a list such as "count, type, comm".
constexpr uint8_t place_of(std::string_view name, std::string_view list) {
  for (uint8_t place = 0; !list.empty(); ++place) {
    const size_t length = std::min(list.find(','), list.size());
    if (list.substr(0, length) == name) return place;
    list.remove_prefix(std::min(length + 2, list.size()));
  }
  return kAbsent;
}

// Tells a call that the program made from one that its library, or a wrapper of it, made inside another. A
// stack address is kept and not a depth, so that an error handler that throws does not silence the thread for
// good.
class Nesting {
 public:
  __attribute__((always_inline)) explicit Nesting(uintptr_t& outermost) : outermost_(outermost) {
    const auto frame = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
    inner_ = frame < outermost;
    if (!inner_) outermost = frame;
  }
  Nesting(const Nesting&) = delete;
  ~Nesting() {
    if (!inner_) outermost_ = 0;
  }

  bool inner() const { return inner_; }

 private:
  uintptr_t& outermost_;
  bool inner_;
};

}  // namespace gpuwhy::agent

// Exports `name` under the library's first symbol version, and not as the default one. The loader binds
// linked calls to such a symbol, but dlsym passes it over, so a program that asks whether it has MPI or NCCL
// gets the truth.
#define GPUWHY_HOOK(name)                                       \
  asm(".symver gpuwhy_hook_" #name ", " #name "@GPUWHY_HOOKS"); \
  GPUWHY_EXPORT int gpuwhy_hook_##name

// "a, b" becomes "Word a, Word b".
#define GPUWHY_WORDS(...) __VA_OPT__(GPUWHY_RESCAN(GPUWHY_RESCAN_4(GPUWHY_WORDS_FROM(__VA_ARGS__))))
#define GPUWHY_WORDS_FROM(first, ...) \
  Word first __VA_OPT__(, GPUWHY_WORDS_AGAIN GPUWHY_PARENTHESES(__VA_ARGS__))
#define GPUWHY_WORDS_AGAIN() GPUWHY_WORDS_FROM
#define GPUWHY_PARENTHESES ()
#define GPUWHY_RESCAN(...) GPUWHY_RESCAN_4(GPUWHY_RESCAN_4(__VA_ARGS__))
#define GPUWHY_RESCAN_4(...) GPUWHY_RESCAN_1(GPUWHY_RESCAN_1(GPUWHY_RESCAN_1(GPUWHY_RESCAN_1(__VA_ARGS__))))
#define GPUWHY_RESCAN_1(...) __VA_ARGS__
