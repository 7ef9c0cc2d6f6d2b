#pragma once

#include <cstdint>
#include <string_view>

namespace gpuwhy::agent::openmp {

struct SourceLine {
  std::string_view file;
  uint64_t line = 0;  // 0 if unknown
};

// Of the target construct that this thread has just handed to LLVM's runtime. It can be had once.
SourceLine take_kernel_source();

}  // namespace gpuwhy::agent::openmp
