#include "sampling/memory.h"

#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace gpuwhy::sampling {
namespace {

constexpr size_t kPageBytes = 4096;
constexpr size_t kMostPages = 16;

// A read may stop only between pieces, so each page is one.
ssize_t read_remote(int pid, uint64_t address, void* into, size_t bytes) {
  iovec pieces[kMostPages + 1];
  size_t count = 0;
  for (size_t done = 0; done < bytes; done += pieces[count++].iov_len) {
    const uint64_t at = address + done;
    pieces[count] = {reinterpret_cast<void*>(at), std::min(bytes - done, kPageBytes - at % kPageBytes)};
  }
  const iovec local{into, bytes};
  return process_vm_readv(pid, &local, 1, pieces, count, 0);
}

}  // namespace

std::string Memory::copy(uint64_t address, size_t bytes) const {
  std::string result(std::min(bytes, kMostPages * kPageBytes), '\0');
  result.resize(std::max<ssize_t>(read_remote(pid_, address, result.data(), result.size()), 0));
  return result;
}

bool Memory::is_refused() const {
  char byte = 0;
  return read_remote(pid_, 0, &byte, 1) < 0 && errno != EFAULT && errno != ESRCH;
}

void Memory::fetch(uint64_t address, void* into, size_t bytes) {
  constexpr size_t kBlockBytes = sizeof(Block::bytes);
  if (address < kPageBytes || address % bytes != 0) return;
  const uint64_t start = address - address % kBlockBytes;
  const auto end = blocks_.begin() + std::min(blocks_used_, blocks_.size());
  auto block = std::find_if(blocks_.begin(), end, [&](const Block& held) { return held.address == start; });
  if (block == end) {
    block = blocks_.begin() + blocks_used_++ % blocks_.size();
    block->address = start;
    if (read_remote(pid_, start, block->bytes.data(), kBlockBytes) < 0) block->bytes.fill(0);
  }
  std::memcpy(into, &block->bytes[address - start], bytes);
}

}  // namespace gpuwhy::sampling
