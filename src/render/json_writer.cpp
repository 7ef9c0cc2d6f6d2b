#include "render/json_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"

namespace gpuwhy::render {
namespace {

bool is_plain(char c) {
  return c >= ' ' && c < '\x7F' && c != '"' && c != '\\';
}

// Beyond what JSON demands, it escapes what a terminal obeys or a reader takes for the end of a line.
void append_escaped(std::string& to, std::string_view text) {
  while (!text.empty()) {
    const auto byte = [&](size_t at) { return static_cast<uint8_t>(text[at]); };
    size_t length = 1;
    if (byte(0) < ' ' || byte(0) == 0x7F) {
      to += fmt::format("\\u{:04x}", byte(0));
    } else if (byte(0) == 0xC2 && byte(1) < 0xA0) {
      to += fmt::format("\\u{:04x}", byte(1));
      length = 2;
    } else if (text.starts_with("\xE2\x80") && byte(2) >= 0xA8 && byte(2) <= 0xAE) {
      to += fmt::format("\\u{:04x}", 0x2000 + (byte(2) & 0x3F));
      length = 3;
    } else {
      if (text[0] == '"' || text[0] == '\\') to += '\\';
      to += text[0];
    }
    text.remove_prefix(length);
  }
}

}  // namespace

JsonWriter& JsonWriter::key(std::string_view name) {
  value(name);
  text_ += ": ";
  after_key_ = true;
  return *this;
}

void JsonWriter::value(std::string_view text) {
  begin_value();
  text_ += '"';
  if (std::all_of(text.begin(), text.end(), is_plain)) {
    text_ += text;
  } else {
    append_escaped(text_, valid_utf8(text));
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

void JsonWriter::real(double number) {
  word(std::isfinite(number) ? fmt::format("{}", number) : "null");
}

void JsonWriter::begin_value() {
  if (std::exchange(after_key_, false) || depth_ == 0) return;
  if (!std::exchange(first_, false)) text_ += layout_ == Layout::one_line ? ", " : ",";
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
  if (layout_ == Layout::one_line) return;
  text_ += '\n';
  text_.append(2 * depth_, ' ');
}

}  // namespace gpuwhy::render
