// The terminal. Only screen.cpp sees curses, whose macros take many common names.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

struct screen;

namespace gpuwhy::tui {

enum class Ink : uint8_t { plain, faint, bold, inverse, green, cyan, magenta, yellow, red };

// Other keys are their characters.
enum Key : int {
  key_escape = 27,
  key_up = 0x1000,
  key_down,
  key_left,
  key_right,
  key_page_up,
  key_page_down,
  key_home,
  key_end
};

struct Area {
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;

  Area take_top(int lines);  // both remove it from this area
  Area take_bottom(int lines);
};

void require_terminal();  // throws Error

// Gives the terminal back as it was on destruction, on Ctrl-Z, and on any fatal signal that can be caught.
class Screen {
 public:
  explicit Screen(bool ascii_only);  // throws Error
  ~Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;

  bool has_blocks() const { return has_blocks_; }  // it can show block and line characters
  std::optional<int> next_key();                   // does not wait

  Area begin_frame();  // follows the size of the window
  // Shows any bytes as text, in at most `width` columns. Returns the column after it.
  int put(int x, int y, int width, std::string_view text, Ink ink = Ink::plain);
  void put_right(int end, int y, std::string_view text, Ink ink = Ink::plain);
  void end_frame();  // sends only what changed

 private:
  ::screen* terminal_ = nullptr;
  bool is_utf8_ = false;
  bool has_blocks_ = false;
  bool has_color_ = false;
};

}  // namespace gpuwhy::tui
