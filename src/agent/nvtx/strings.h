// NVTX's wide strings, registered strings and domains. Handles outlive a fork, so they point to memory of
// the process's own and not into the segment.
#pragma once

#include <cstdint>

namespace gpuwhy::agent::nvtx {

class Utf8 {
 public:
  explicit Utf8(const wchar_t* wide);
  const char* c_str() const { return text_; }

 private:
  char text_[1024];
};

// A lasting copy, the same one for equal texts. When the room is used up, a text that says so.
const char* register_string(const char* text);

struct Domain {
  const char* name;
  uint8_t stack;
};

// The same one for equal names. Null, which is the default domain, when there are too many.
const Domain* create_domain(const char* name);

}  // namespace gpuwhy::agent::nvtx
