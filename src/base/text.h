#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gpuwhy {

// Replaces each byte that is not part of a well-formed UTF-8 sequence with U+FFFD.
std::string valid_utf8(std::string_view text);

// Text that a terminal shows rather than obeys: control and direction characters become escapes.
std::string printable(std::string_view text);

// Both count characters, not bytes, and expect valid UTF-8.
size_t text_width(std::string_view text);
std::string shorten_middle(std::string_view text, size_t width);

// One word of a POSIX shell command, and a whole command.
std::string shell_word(std::string_view text);
std::string shell_command(const std::vector<std::string>& words);

std::vector<std::string> split(std::string_view text, char separator);  // leaves out empty parts
std::string join(const std::vector<std::string>& parts, std::string_view separator);
bool contains(std::string_view text, std::string_view part);
std::string lower_case(std::string_view text);

}  // namespace gpuwhy
