#include "symbols/elf_file.h"

#include "base/error.h"
#include "base/units.h"
#include "symbols/elfutils.h"

namespace gpuwhy::symbols {
namespace {

// Reading takes whole sections, which for a library of 500 MB is too much. Mapping takes only the pages in
// use, but faults if the file is cut short, as a program's own files are when they are rebuilt.
constexpr uint64_t kLargestRead = 32 * kMiB;

}  // namespace

void* elfutils_handle() {
  static void* const handle = [] {
    void* library = dlopen("libdw.so.1", RTLD_LAZY);
    if (library != nullptr)
      reinterpret_cast<decltype(&elf_version)>(dlsym(library, "elf_version"))(EV_CURRENT);
    return library;
  }();
  return handle;
}

std::unique_ptr<ElfFile> ElfFile::open(const Path& path) {
  std::error_code ignored;
  // To open a device or a pipe may block, or change its state.
  if (!std::filesystem::is_regular_file(path, ignored) || elfutils_handle() == nullptr) return nullptr;
  std::unique_ptr<ElfFile> self(new ElfFile);
  try {
    const File& file = self->file_.emplace(File::open_to_read(path));
    self->elf_ = ELFUTILS(elf_begin)(file.descriptor(),
                                     file.size() > kLargestRead ? ELF_C_READ_MMAP : ELF_C_READ, nullptr);
  } catch (const Error&) {
    return nullptr;
  }
  return ELFUTILS(elf64_getehdr)(self->elf_) != nullptr ? std::move(self) : nullptr;
}

std::unique_ptr<ElfFile> ElfFile::over(std::string_view image) {
  if (elfutils_handle() == nullptr) return nullptr;
  std::unique_ptr<ElfFile> self(new ElfFile);
  self->image_ = image;
  self->elf_ = ELFUTILS(elf_memory)(self->image_.data(), self->image_.size());
  return ELFUTILS(elf64_getehdr)(self->elf_) != nullptr ? std::move(self) : nullptr;
}

ElfFile::~ElfFile() {
  if (elf_ != nullptr) ELFUTILS(elf_end)(elf_);
}

std::span<const Elf64_Phdr> ElfFile::segments() const {
  size_t count = 0;
  const Elf64_Phdr* first = ELFUTILS(elf64_getphdr)(elf_);
  if (first == nullptr || ELFUTILS(elf_getphdrnum)(elf_, &count) != 0) return {};
  return {first, count};
}

const Elf64_Shdr* ElfFile::section(size_t index) const {
  return ELFUTILS(elf64_getshdr)(ELFUTILS(elf_getscn)(elf_, index));
}

size_t ElfFile::find_section(std::string_view name) const {
  size_t names = 0;
  if (ELFUTILS(elf_getshdrstrndx)(elf_, &names) != 0) return 0;
  for (size_t index = 1; const Elf64_Shdr* header = section(index); ++index) {
    const char* text = ELFUTILS(elf_strptr)(elf_, names, header->sh_name);
    if (text != nullptr && text == name && header->sh_type != SHT_NOBITS) return index;
  }
  return 0;
}

std::string_view ElfFile::contents(size_t index) const {
  const Elf_Data* data =
      index == 0 ? nullptr : ELFUTILS(elf_getdata)(ELFUTILS(elf_getscn)(elf_, index), nullptr);
  if (data == nullptr || data->d_buf == nullptr) return {};
  return {static_cast<const char*>(data->d_buf), data->d_size};
}

std::string_view ElfFile::build_id() const {
  const void* bytes = nullptr;
  const ssize_t count = ELFUTILS(dwelf_elf_gnu_build_id)(elf_, &bytes);
  return count > 0 ? std::string_view(static_cast<const char*>(bytes), count) : std::string_view();
}

std::unique_ptr<ElfFile> ElfFile::open_debug_file() const {
  const Path system = "/usr/lib/debug";
  const std::string_view id = build_id();
  // Without an id, a file left by an older build would give wrong lines.
  if (id.empty() || !file_) return nullptr;
  std::string hex;
  for (const unsigned char byte : id) hex += fmt::format("{:02x}", byte);
  std::vector<Path> places = {system / ".build-id" / hex.substr(0, 2) / (hex.substr(2) + ".debug")};
  GElf_Word checksum = 0;
  if (const char* link = ELFUTILS(dwelf_elf_gnu_debuglink)(elf_, &checksum)) {
    const Path folder = file_->path().parent_path();
    places.insert(places.end(),
                  {folder / link, folder / ".debug" / link, system / folder.relative_path() / link});
  }
  for (const Path& place : places) {
    std::unique_ptr<ElfFile> found = place == file_->path() ? nullptr : open(place);
    if (found && found->build_id() == id) return found;
  }
  return nullptr;
}

}  // namespace gpuwhy::symbols
