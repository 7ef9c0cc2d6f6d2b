// The payload of an `events` block: the names that it uses, then its rows by column.
#pragma once

#include <string>

#include "model/process.h"

namespace gpuwhy::recording {

constexpr size_t kRowsPerBlock = 65536;

// How many rows of each table have been encoded.
struct RowCursor {
  size_t ranges = 0;
  size_t calls = 0;
  size_t work = 0;

  size_t total() const { return ranges + calls + work; }
};

// Encodes as many rows after `cursor` as make one block, and moves it on.
std::string encode_events(const model::Process& process, RowCursor& cursor);

// Adds a block's rows to `process`. False, and no row is added, if the block is malformed.
bool decode_events(std::string_view payload, model::Process& process);

}  // namespace gpuwhy::recording
