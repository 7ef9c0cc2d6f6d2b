#include "render/text_layout.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace gpuwhy::render {

void TextLayout::line(std::string_view text, Style style) {
  constexpr const char* kCodes[] = {"0", "1", "2", "1;32", "1;33"};
  const std::string safe = printable(text);
  const bool styled = options_.color && style != Style::plain;
  text_ += styled ? fmt::format("\x1b[{}m{}\x1b[0m\n", kCodes[static_cast<int>(style)], safe) : safe + "\n";
}

void TextLayout::blank_line() {
  text_ += '\n';
}

void TextLayout::paragraph(std::string_view label, std::string_view text, Style style) {
  std::string current(label);
  bool has_word = false;
  for (const std::string& word : split(printable(text), ' ')) {
    if (has_word && text_width(current) + 1 + text_width(word) > options_.width) {
      line(current, style);
      current.assign(label.size(), ' ');
    } else if (has_word) {
      current += ' ';
    }
    current += word;
    has_word = true;
  }
  line(current, style);
}

void TextLayout::table(const TextTable& table) {
  constexpr size_t kLeastNameWidth = 24;
  if (table.row_count == 0) return;
  const size_t shown = options_.rows == 0 ? table.row_count : std::min(table.row_count, options_.rows);
  std::vector<std::vector<std::string>> rows = {{table.headings.begin(), table.headings.end() - 1}};
  for (size_t row = 0; row < shown; ++row) rows.push_back(table.figures(row));
  std::vector<size_t> widths(rows[0].size());
  for (const auto& cells : rows) {
    for (size_t column = 0; column < widths.size(); ++column) {
      widths[column] = std::max(widths[column], cells[column].size());
    }
  }

  blank_line();
  line(table.title, Style::bold);
  for (size_t row = 0; row < rows.size(); ++row) {
    std::string text = "  ";
    for (size_t column = 0; column < widths.size(); ++column) {
      text += fmt::format("{:>{}}  ", rows[row][column], widths[column]);
    }
    const size_t room = std::max(options_.width - std::min(options_.width, text.size()), kLeastNameWidth);
    text += row == 0 ? table.headings.back() : shorten_middle(printable(table.name(row - 1, room)), room);
    line(text, row == 0 ? Style::faint : Style::plain);
  }
  if (shown < table.row_count) {
    line(fmt::format("  and {} more", format_count(static_cast<int64_t>(table.row_count - shown))),
         Style::faint);
  }
}

}  // namespace gpuwhy::render
