#include "agent/core/system.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <charconv>

#include "wire/block.h"

namespace gpuwhy::agent {

Text& Text::operator<<(std::string_view part) {
  const size_t length = std::min(part.size(), sizeof text_ - 1 - length_);
  __builtin_memcpy(text_ + length_, part.data(), length);
  length_ += length;
  return *this;
}

Text& Text::operator<<(int64_t number) {
  char digits[24];
  const char* end = std::to_chars(digits, digits + sizeof digits, number).ptr;
  return *this << std::string_view(digits, end - digits);
}

Descriptor::Descriptor(const char* path, int flags, unsigned mode)
    : number_(static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, mode))) {}

Descriptor::~Descriptor() {
  const KeepErrno keep;
  if (valid()) syscall(SYS_close, number_);
}

Text read_small_file(const char* path) {
  Text text;
  char buffer[1024];
  const Descriptor file(path, O_RDONLY);
  const long count = file.valid() ? syscall(SYS_read, file.get(), buffer, sizeof buffer) : 0;
  if (count > 0) text << std::string_view(buffer, count);
  return text;
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const long count = syscall(SYS_write, descriptor, bytes.data(), bytes.size());
    if (count > 0) {
      bytes.remove_prefix(count);
    } else if (count == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

uint64_t parse_number(std::string_view text) {
  uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

uint64_t file_size_limit() {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

uint32_t thread_id() {
  return syscall(SYS_gettid);
}

uint32_t hash_text(std::string_view text, uint32_t seed) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

void* map_private(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return memory == MAP_FAILED ? nullptr : memory;
}

bool populate(void* memory, size_t bytes) {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE
  const size_t into_page = reinterpret_cast<uintptr_t>(memory) % sysconf(_SC_PAGESIZE);
  return madvise(static_cast<char*>(memory) - into_page, into_page + bytes, kPopulateWrite) == 0;
}

}  // namespace gpuwhy::agent
