#include "telemetry/amdgpu/sysfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <utility>

namespace gpuwhy::telemetry::amdgpu {
namespace {

// The kernel makes the content anew for each read at offset 0, and gives all of it.
Content read_from_start(int descriptor, Page& page) {
  for (;;) {
    const ssize_t got = pread(descriptor, page.data(), page.size(), 0);
    if (got >= 0) return {.bytes = {page.data(), static_cast<size_t>(got)}};
    if (errno != EINTR) return {.error = errno};
  }
}

}  // namespace

Attribute::Attribute(std::string path) {
  if (amdgpu::exists(path)) path_ = std::move(path);
}

Attribute::Attribute(Attribute&& other) noexcept
    : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

Attribute& Attribute::operator=(Attribute&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

Attribute::~Attribute() {
  if (descriptor_ >= 0) close(descriptor_);
}

Content Attribute::read(Page& page) {
  if (!exists()) return {.error = ENOENT};
  if (descriptor_ >= 0) {
    const Content content = read_from_start(descriptor_, page);
    // A GPU that comes back on the bus has new files, and a program that embeds us may close what it likes.
    if (content.error != ENODEV && content.error != EBADF) return content;
    if (content.error == ENODEV) close(descriptor_);
  }
  descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ >= 0) return read_from_start(descriptor_, page);
  return {.error = errno == ENOENT ? ENODEV : errno == EPERM ? EACCES : errno};
}

std::string read_text(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return "";
  Page page;
  std::string_view text = read_from_start(descriptor, page).bytes;
  close(descriptor);
  text = text.substr(0, text.find('\0'));
  return std::string(text.substr(0, text.find_last_not_of(" \n") + 1));
}

bool exists(const std::string& path) {
  return access(path.c_str(), F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

std::optional<std::vector<uint64_t>> numbered_entries(const std::string& folder, std::string_view prefix) {
  DIR* listing = opendir(folder.c_str());
  if (listing == nullptr) return std::nullopt;
  std::vector<uint64_t> numbers;
  while (const dirent* entry = readdir(listing)) {
    const std::string_view name = entry->d_name;
    if (!name.starts_with(prefix) || name.find_first_not_of("0123456789", prefix.size()) != name.npos)
      continue;
    if (const auto number = leading_number(name.substr(prefix.size()))) numbers.push_back(*number);
  }
  closedir(listing);
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

std::optional<uint64_t> leading_number(std::string_view text, int base) {
  if (base == 16 && text.starts_with("0x")) text.remove_prefix(2);
  uint64_t number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number, base).ec != std::errc{})
    return std::nullopt;
  return number;
}

std::string_view after_key(std::string_view lines, std::string_view key) {
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    if (line.starts_with(key)) return line.substr(key.size());
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
  }
  return {};
}

}  // namespace gpuwhy::telemetry::amdgpu
