#include "base/byte_stream.h"

#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace gpuwhy {
namespace {

constexpr size_t kHeadBytes = 65536;
constexpr std::string_view kGzipMagic = "\x1f\x8b";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

}  // namespace

struct ByteStream::Inflater {
  inflate_state state;
  std::array<uint8_t, 4 * kHeadBytes> input;
  bool ended = false;
};

ByteStream::ByteStream(const Path& path) : file_(File::open_to_read(path)), head_(kHeadBytes, '\0') {
  head_.resize(file_.read(head_.data(), head_.size()));
  if (head_.starts_with(kGzipMagic)) {
    inflater_ = std::make_unique<Inflater>();
    inflate_state& state = inflater_->state;
    isal_inflate_init(&state);
    state.crc_flag = ISAL_GZIP;
    std::memcpy(inflater_->input.data(), head_.data(), head_.size());
    state.next_in = inflater_->input.data();
    state.avail_in = head_.size();
    head_.resize(kHeadBytes);
    head_.resize(inflate(head_.data(), head_.size()));
  }
  if (head_.starts_with(kByteOrderMark)) head_.erase(0, kByteOrderMark.size());
}

ByteStream::~ByteStream() = default;

size_t ByteStream::read(char* into, size_t bytes) {
  const size_t from_head = std::min(bytes, head_.size() - head_used_);
  std::memcpy(into, head_.data() + head_used_, from_head);
  head_used_ += from_head;
  return from_head + read_source(into + from_head, bytes - from_head);
}

size_t ByteStream::read_source(char* into, size_t bytes) {
  return inflater_ ? inflate(into, bytes) : file_.read(into, bytes);
}

void ByteStream::refill_inflater() {
  inflate_state& state = inflater_->state;
  if (state.avail_in > 0) return;
  state.next_in = inflater_->input.data();
  state.avail_in = file_.read(reinterpret_cast<char*>(state.next_in), inflater_->input.size());
}

size_t ByteStream::inflate(char* into, size_t bytes) {
  inflate_state& state = inflater_->state;
  size_t done = 0;
  while (done < bytes && !inflater_->ended) {
    refill_inflater();
    if (state.block_state == ISAL_BLOCK_FINISH) {
      // Parallel compressors and `cat` put several gzip members in one file.
      inflater_->ended = state.avail_in == 0 || static_cast<char>(*state.next_in) != kGzipMagic[0];
      isal_inflate_reset(&state);
      state.crc_flag = ISAL_GZIP;
      continue;
    }
    const bool starved = state.avail_in == 0;
    const size_t room = std::min<size_t>(bytes - done, UINT32_MAX);
    state.next_out = reinterpret_cast<uint8_t*>(into + done);
    state.avail_out = room;
    const int result = isal_inflate(&state);
    const size_t produced = room - state.avail_out;
    done += produced;
    if (result == ISAL_INCORRECT_CHECKSUM) {
      damage_ = "its gzip checksum is wrong, so some values may be too";
    } else if (result != ISAL_DECOMP_OK) {
      damage_ = "its gzip data is damaged";
    } else if (starved && produced == 0 && state.block_state != ISAL_BLOCK_FINISH) {
      damage_ = "its gzip data is cut short";
    }
    inflater_->ended = !damage_.empty();
  }
  return done;
}

}  // namespace gpuwhy
