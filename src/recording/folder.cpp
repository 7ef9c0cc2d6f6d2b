#include "recording/folder.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "recording/blocks.h"
#include "recording/info_codec.h"

namespace gpuwhy::recording {
namespace {

// From the recording itself, since a copy changes the files' own times.
std::optional<int64_t> start_of(const Path& path) {
  try {
    const File file = File::open_to_read(path);
    const auto block = block_at(file, 0);
    const auto payload =
        block && block->header.type == wire::BlockType::run ? read_payload(file, *block) : std::nullopt;
    const auto command = payload ? decode_command(*payload) : std::nullopt;
    if (command) return saturating_add(command->start_ns, command->wall_offset_ns);
  } catch (const Error&) {
    // Reading the run will say what is wrong with it.
  }
  return std::nullopt;
}

int64_t start_of(const std::vector<Path>& files) {
  for (auto file = files.rbegin(); file != files.rend(); ++file) {
    if (const auto start = start_of(*file)) return *start;
  }
  std::error_code ignored;
  const auto written = std::chrono::file_clock::to_sys(std::filesystem::last_write_time(files[0], ignored));
  return ignored ? 0 : std::chrono::nanoseconds(written.time_since_epoch()).count();
}

bool can_list(const Path& path) {
  return is_folder(path) && access(path.c_str(), R_OK | X_OK) == 0;
}

// Ids come from the environment and from file names, and become the names of folders.
std::string folder_name(const std::string& run_id, int repeat) {
  constexpr size_t kLongest = 200;
  std::string name = run_id.empty() ? "run" : run_id.substr(0, kLongest);
  for (char& c : name) {
    const bool inner_punctuation = (c == '.' || c == '-') && &c != name.data();
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && !inner_punctuation) c = '_';
  }
  return repeat == 1 ? name : fmt::format("{}.{}", name, repeat);
}

}  // namespace

ClaimedFile claim_file(const Path& output, const std::string& run_id, const std::string& name) {
  for (int repeat = 1;; ++repeat) {
    const std::string id = folder_name(run_id, repeat);
    create_folders(output / id);
    if (auto file = File::create_new(output / id / (name + wire::kRecordingSuffix))) {
      return {id, output / id, std::move(*file)};
    }
  }
}

ClaimedFile claim_new_run(const Path& output, const std::string& run_id) {
  create_folders(output);
  for (int repeat = 1;; ++repeat) {
    const std::string id = folder_name(run_id, repeat);
    std::error_code error;
    if (std::filesystem::create_directory(output / id, error)) {
      return {id, output / id, create_unique_file(output / id, "command")};
    }
    if (error && error != std::errc::file_exists) {
      throw Error("cannot create {}: {}", (output / id).string(), error.message());
    }
  }
}

File create_unique_file(const Path& folder, const std::string& stem) {
  create_folders(folder);
  for (;;) {
    const std::string name = fmt::format("{}-{:08x}{}", stem, random_number() >> 32, wire::kRecordingSuffix);
    if (auto file = File::create_new(folder / name)) return std::move(*file);
  }
}

std::vector<Path> files_of_run(const Path& folder) {
  std::vector<Path> files = list_folder(folder);
  // Hidden files are the likes of "._rank-0.gwy", which a copy from a Mac leaves.
  std::erase_if(files, [](const Path& file) {
    return file.extension() != wire::kRecordingSuffix || file.filename().string().starts_with('.') ||
           is_folder(file);
  });
  return files;
}

std::vector<Path> runs_in(const std::vector<Path>& outputs) {
  std::vector<std::pair<int64_t, Path>> dated;
  for (const Path& output : outputs) {
    if (!can_list(output)) continue;
    for (const Path& folder : list_folder(output)) {
      const std::vector<Path> files = can_list(folder) ? files_of_run(folder) : std::vector<Path>();
      if (!files.empty()) dated.emplace_back(start_of(files), folder.lexically_normal());
    }
  }
  std::sort(dated.begin(), dated.end());
  std::vector<Path> runs;
  runs.reserve(dated.size());
  for (const auto& [start, folder] : dated) runs.push_back(folder);
  return runs;
}

bool is_finished(const Path& file) {
  if (access(file.c_str(), R_OK) != 0) return false;
  const File opened = File::open_to_read(file);
  const uint64_t size = opened.size();
  const auto last =
      size >= sizeof(wire::BlockHeader) ? block_at(opened, size - sizeof(wire::BlockHeader)) : std::nullopt;
  return last && last->header.type == wire::BlockType::end;
}

}  // namespace gpuwhy::recording
