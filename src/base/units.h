#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gpuwhy {

constexpr int64_t kMicrosecond = 1'000;
constexpr int64_t kMillisecond = 1'000'000;
constexpr int64_t kSecond = 1'000'000'000;
constexpr int64_t kKiB = 1024;
constexpr int64_t kMiB = 1024 * kKiB;

std::string format_duration(int64_t ns);                                                // "1.25 ms"
std::string format_bytes(int64_t bytes);                                                // "16.0 MiB"
std::string format_rate(int64_t bytes, int64_t ns);                                     // "12.3 GB/s"
std::string format_count(int64_t count);                                                // "20,002"
std::string format_share(int64_t part, int64_t whole);                                  // "57%"
std::string count_of(int64_t count, std::string_view one, std::string_view many = {});  // "2 ranks"

// "1.5", "250ms", "2m", "1h": a bare number is seconds. Throws Error.
int64_t parse_duration(std::string_view text);
// "64", "64M", "1GiB": a bare number is MiB. Throws Error.
int64_t parse_size(std::string_view text);

// Totals over input that nobody vouches for must not wrap around.
inline int64_t saturating_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) return b < 0 ? INT64_MIN : INT64_MAX;
  return sum;
}

}  // namespace gpuwhy
