#include "render/json_writer.h"

#include <fmt/core.h>

#include <utility>

#include "base/text.h"

namespace gpuwhy::render {

JsonWriter& JsonWriter::key(std::string_view name) {
  value(name);
  text_ += ": ";
  after_key_ = true;
  return *this;
}

void JsonWriter::value(std::string_view text) {
  begin_value();
  text_ += '"';
  for (const char c : valid_utf8(text)) {
    if (c == '"' || c == '\\') text_ += '\\';
    if (static_cast<unsigned char>(c) < ' ' || c == '\x7F') {
      text_ += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      text_ += c;
    }
  }
  text_ += '"';
}

void JsonWriter::value(int64_t number) {
  word(std::to_string(number));
}

void JsonWriter::value(std::nullopt_t /*unused*/) {
  word("null");
}

void JsonWriter::word(std::string_view text) {
  begin_value();
  text_ += text;
}

void JsonWriter::begin_value() {
  if (std::exchange(after_key_, false) || depth_ == 0) return;
  if (!std::exchange(first_, false)) text_ += ',';
  new_line();
}

void JsonWriter::open(char bracket) {
  begin_value();
  text_ += bracket;
  ++depth_;
  first_ = true;
}

void JsonWriter::close(char bracket) {
  --depth_;
  if (!std::exchange(first_, false)) new_line();
  text_ += bracket;
}

void JsonWriter::new_line() {
  text_ += '\n';
  text_.append(2 * depth_, ' ');
}

}  // namespace gpuwhy::render
