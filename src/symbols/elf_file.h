#pragma once

#include <elf.h>

#include <memory>
#include <span>

#include "base/file.h"

struct Elf;

namespace gpuwhy::symbols {

// A 64-bit ELF file, of which only the parts that are asked for are read. What it lacks comes back empty.
class ElfFile {
 public:
  // Both give null for what is not such a file.
  static std::unique_ptr<ElfFile> open(const Path& path);
  static std::unique_ptr<ElfFile> over(std::string_view image);
  ElfFile(const ElfFile&) = delete;
  ~ElfFile();

  Elf* handle() const { return elf_; }
  std::span<const Elf64_Phdr> segments() const;
  size_t find_section(std::string_view name) const;  // its index; 0 if there is none
  const Elf64_Shdr* section(size_t index) const;
  std::string_view contents(size_t index) const;
  std::string_view build_id() const;

  // Where `objcopy --only-keep-debug` and distributions put the symbols and lines. Never the network.
  std::unique_ptr<ElfFile> open_debug_file() const;

 private:
  ElfFile() = default;

  std::optional<File> file_;
  std::string image_;
  Elf* elf_ = nullptr;
};

}  // namespace gpuwhy::symbols
