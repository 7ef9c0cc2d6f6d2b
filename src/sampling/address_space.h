#pragma once

#include <map>
#include <unordered_map>

#include "sampling/call_frames.h"
#include "sampling/frame.h"
#include "sampling/proc_file.h"
#include "symbols/module.h"

namespace gpuwhy::sampling {

// A program or library, and what has been looked up in it. Addresses are the file's own.
class Binary {
 public:
  Binary(symbols::Module module, const std::string& path, bool is_program);

  const symbols::Module& module() const { return module_; }
  std::optional<uint64_t> address_of(uint64_t offset, uint64_t bytes) const;  // of code that is mapped
  const std::optional<Step>& step_at(uint64_t address);
  // Innermost first, and valid until trim().
  const std::vector<Frame>& frames_at(uint64_t address);
  void trim();

 private:
  std::vector<Frame> look_up(uint64_t address);

  symbols::Module module_;
  std::optional<CallFrames> call_frames_;
  std::string name_;
  Origin origin_;
  std::unordered_map<uint64_t, std::optional<Step>> steps_;
  std::unordered_map<uint64_t, std::vector<Frame>> frames_;
};

// Processes share a binary for as long as one of them uses it.
using Binaries = std::map<std::string, std::weak_ptr<Binary>>;

// Executable memory.
struct Region {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t offset = 0;
  std::string identity;  // device and inode
  std::string path;
  std::shared_ptr<Binary> binary;  // these two once it has been opened
  uint64_t bias = 0;
};

// Where a process has its code. A file is opened only when a sample falls in it.
class AddressSpace {
 public:
  AddressSpace(int pid, const ProcFile& folder, Binaries& binaries)
      : pid_(pid), folder_(folder), binaries_(binaries) {}

  // Between samples. Reads the map again if it is old; true if it has changed.
  bool refresh(int64_t now_ns);
  // For an address that should be code. If it is not, reads the map again, unless that was costly just now.
  void expect(uint64_t address);
  bool may_be_stale() const { return stale_; }

  bool is_code(uint64_t address) { return search(address) != nullptr; }
  // Both give an opened region, valid until the map is read again, or null.
  const Region* find(uint64_t address);
  const Region* find_interpreter();

 private:
  Region* search(uint64_t address);
  void read_map();
  void open(Region& region);

  int pid_;
  const ProcFile& folder_;
  Binaries& binaries_;
  std::string program_;
  std::vector<Region> regions_;
  int64_t first_read_ns_ = 0;
  int64_t soonest_read_ns_ = 0;
  int64_t latest_read_ns_ = 0;
  bool changed_ = false;
  bool stale_ = false;
};

}  // namespace gpuwhy::sampling
