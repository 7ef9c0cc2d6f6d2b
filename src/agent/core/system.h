// The little that the agent needs of the system, in forms that leave the program undisturbed: no
// allocation, no stdio, no cancellation point, no change to errno.
#pragma once

#include <sched.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "wire/segment.h"

#define GPUWHY_EXPORT extern "C" __attribute__((visibility("default")))

namespace gpuwhy::agent {

class KeepErrno {
 public:
  KeepErrno() = default;
  KeepErrno(const KeepErrno&) = delete;
  ~KeepErrno() { errno = saved_; }

 private:
  int saved_ = errno;
};

// Holds a word as a lock. For short sections off the hot path; a forked child resets the word.
class Locked {
 public:
  explicit Locked(uint32_t& word) : word_(word) {
    while (!wire::replace(word_, 0U, 1U)) sched_yield();
  }
  Locked(const Locked&) = delete;
  ~Locked() { wire::store(word_, 0); }

 private:
  uint32_t& word_;
};

// A path or a message, cut off if it is too long.
class Text {
 public:
  Text& operator<<(std::string_view part);
  Text& operator<<(int64_t number);
  const char* c_str() const { return text_; }
  std::string_view view() const { return {text_, length_}; }

 private:
  char text_[1280] = {};
  size_t length_ = 0;
};

class Descriptor {
 public:
  Descriptor(const char* path, int flags, unsigned mode = 0);
  Descriptor(const Descriptor&) = delete;
  ~Descriptor();

  bool valid() const { return number_ >= 0; }
  int get() const { return number_; }

 private:
  int number_;
};

template <size_t Size>
void copy_text(char (&into)[Size], std::string_view text) {
  const size_t length = std::min(text.size(), Size - 1);
  __builtin_memcpy(into, text.data(), length);
  into[length] = '\0';
}

Text read_small_file(const char* path);
bool write_all(int descriptor, std::string_view bytes);
uint64_t parse_number(std::string_view text);  // of the leading digits
uint64_t file_size_limit();                    // going past it would raise SIGXFSZ
uint32_t thread_id();
uint32_t hash_text(std::string_view text, uint32_t seed = 0);

// Zeroed, and resident only where touched. Null on failure.
void* map_private(size_t bytes);

// Backs mapped memory with pages now. Where touching it would raise SIGBUS, this just fails; so it does
// before Linux 5.14. It is also much cheaper than a fault for each page.
bool populate(void* memory, size_t bytes);

}  // namespace gpuwhy::agent
