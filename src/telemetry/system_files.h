// The small files of /proc and /sys, where absence is ordinary: nothing here throws.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace gpuwhy::telemetry {

// Without allocating. Ends the text with a 0, and returns 0 or an errno.
int read_into(const std::string& path, std::span<char> buffer);

// All are empty on failure.
std::string text_of(const std::string& path);
std::string line_of(const std::string& path);
std::string link_target(const std::string& path);
std::vector<std::string> names_in(const std::string& folder);  // sorted

// What follows the label and blanks, on the first line that starts with it.
std::string labelled_line(const std::string& text, const std::string& label);

}  // namespace gpuwhy::telemetry
