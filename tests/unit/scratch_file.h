#pragma once

#include <unistd.h>

#include "base/file.h"

namespace gpuwhy::testing {

class ScratchFile {
 public:
  explicit ScratchFile(std::string_view content = {}) { File::overwrite(path).write(content); }
  ScratchFile(const ScratchFile&) = delete;
  ~ScratchFile() { unlink(path.c_str()); }

  std::string read() const {
    const File file = File::open_to_read(path);
    return file.read_at(0, file.size());
  }

  const Path path = std::filesystem::temp_directory_path() /
                    ("gpuwhy-test-" + std::to_string(getpid()) + "-" + std::to_string(count_++));

 private:
  static inline int count_ = 0;
};

}  // namespace gpuwhy::testing
