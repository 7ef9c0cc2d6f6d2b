#include "telemetry/system_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace gpuwhy::telemetry {

int read_into(const std::string& path, std::span<char> buffer) {
  buffer[0] = '\0';
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return errno;
  const ssize_t size = read(descriptor, buffer.data(), buffer.size() - 1);
  const int error = size < 0 ? errno : 0;
  close(descriptor);
  buffer[std::max<ssize_t>(size, 0)] = '\0';
  return error;
}

std::string text_of(const std::string& path) {
  char text[4096];
  read_into(path, text);
  return text;
}

std::string line_of(const std::string& path) {
  const std::string text = text_of(path);
  return text.substr(0, text.find('\n'));
}

std::string link_target(const std::string& path) {
  char target[256];
  const ssize_t size = readlink(path.c_str(), target, sizeof target);
  return {target, static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

std::vector<std::string> names_in(const std::string& folder) {
  std::vector<std::string> names;
  if (DIR* listing = opendir(folder.c_str())) {
    while (const dirent* entry = readdir(listing)) {
      if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
    }
    closedir(listing);
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::string labelled_line(const std::string& text, const std::string& label) {
  const size_t at = ("\n" + text).find("\n" + label);
  if (at == std::string::npos) return "";
  const size_t first = std::min(text.find_first_not_of(" \t", at + label.size()), text.size());
  return text.substr(first, text.find('\n', first) - first);
}

}  // namespace gpuwhy::telemetry
