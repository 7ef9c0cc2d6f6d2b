// Reading sysfs with the cause of each failure kept. An attribute opens, and only its read fails.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuwhy::telemetry::amdgpu {

using Page = std::array<char, 4096>;

struct Content {
  std::string_view bytes;
  int error = 0;  // errno
};

// A file that is read again and again. It is opened on first use and stays open.
class Attribute {
 public:
  Attribute() = default;
  explicit Attribute(std::string path);
  Attribute(Attribute&& other) noexcept;
  Attribute& operator=(Attribute&& other) noexcept;
  ~Attribute();

  bool exists() const { return !path_.empty(); }  // or did, when this was made
  // Fails with ENOENT if it never existed, with ENODEV if it has gone, and with EACCES if it is forbidden.
  Content read(Page& page);

 private:
  std::string path_;
  int descriptor_ = -1;
};

std::string read_text(const std::string& path);  // with no final newline; empty if it cannot be read
bool exists(const std::string& path);

// The N of a folder's entries that are called PREFIX and N, in rising order. Nothing, with errno set, if
// the folder cannot be listed.
std::optional<std::vector<uint64_t>> numbered_entries(const std::string& folder,
                                                      std::string_view prefix = "");

// The number that the text starts with. Base 16 takes "0x" too.
std::optional<uint64_t> leading_number(std::string_view text, int base = 10);
// What follows `key` on the first line that starts with it; empty if none does.
std::string_view after_key(std::string_view lines, std::string_view key);

}  // namespace gpuwhy::telemetry::amdgpu
