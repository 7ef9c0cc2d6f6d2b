#pragma once

#include <sys/mman.h>

#include "base/error.h"
#include "base/file.h"

namespace gpuwhy::collect {

// A whole file, shared and writable. Throws Error.
class Mapping {
 public:
  explicit Mapping(const File& file)
      : bytes_(file.size()),
        memory_(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(), 0)) {
    if (memory_ == MAP_FAILED) throw Error("cannot map {}: {}", file.path().string(), system_message(errno));
    // A child of ours must not keep the file's lock alive.
    madvise(memory_, bytes_, MADV_DONTFORK);
  }
  Mapping(const Mapping&) = delete;
  ~Mapping() { munmap(memory_, bytes_); }

  void* data() const { return memory_; }
  size_t size() const { return bytes_; }

 private:
  size_t bytes_;
  void* memory_;
};

}  // namespace gpuwhy::collect
