#pragma once

#include <memory>
#include <string>

#include "base/file.h"

namespace gpuwhy {

// Reads a file front to back, through gzip if it is compressed, without any UTF-8 byte-order mark.
// Pipes work too. Throws Error if the file cannot be opened or read.
class ByteStream {
 public:
  explicit ByteStream(const Path& path);
  ~ByteStream();

  // The first few KiB, to tell the format by. Call it before read().
  std::string_view head() const { return head_; }

  // Returns less than was asked for only at the end.
  size_t read(char* into, size_t bytes);

  // What was wrong with the gzip data, if the stream ended early or failed its checksum.
  const std::string& damage() const { return damage_; }
  const Path& path() const { return file_.path(); }

 private:
  struct Inflater;

  size_t read_source(char* into, size_t bytes);
  size_t inflate(char* into, size_t bytes);
  void refill_inflater();

  File file_;
  std::unique_ptr<Inflater> inflater_;
  std::string head_;
  size_t head_used_ = 0;
  std::string damage_;
};

}  // namespace gpuwhy
