#pragma once

#include <string>
#include <utility>

namespace gpuwhy::sampling {

// A file or folder of /proc, kept open. It stays with its process or thread, and fails once that has ended,
// whoever gets the id next. Nothing here throws: what cannot be read is empty, and errno says why.
class ProcFile {
 public:
  ProcFile() = default;
  static ProcFile of_process(int pid);
  ProcFile(ProcFile&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ProcFile& operator=(ProcFile&& other) noexcept;
  ~ProcFile();

  bool valid() const { return descriptor_ >= 0; }
  ProcFile open(const std::string& name) const;
  std::string read_link(const std::string& name) const;

  std::string read_line() const;  // in one system call
  std::string read_all() const;

 private:
  int descriptor_ = -1;
};

// The letter in the `stat` of a process's or thread's folder; 0 if it has gone.
char state_in(const ProcFile& folder);

}  // namespace gpuwhy::sampling
