#include "import/formats.h"

#include <atomic>
#include <set>

#include "base/text.h"
#include "import/foreign.h"
#include "import/kineto/kineto.h"

namespace gpuwhy::import {
namespace {

constexpr Format kFormats[] = {
    {"PyTorch profiler traces", kineto::recognises, kineto::read},
};

struct Lookalike {
  std::string_view magic;
  const char* advice;
};

constexpr Lookalike kLookalikes[] = {
    {"\xFF\xFE", "is UTF-16 text; convert it with: iconv -f UTF-16 -t UTF-8"},
    {"\xFE\xFF", "is UTF-16 text; convert it with: iconv -f UTF-16 -t UTF-8"},
    {"PK\x03\x04", "is a zip archive; unpack it first"},
    {"\x28\xB5\x2F\xFD", "is compressed with zstd; unpack it first (gzip needs no unpacking)"},
    {"\xFD"
     "7zXZ",
     "is compressed with xz; unpack it first (gzip needs no unpacking)"},
    {"BZh", "is compressed with bzip2; unpack it first (gzip needs no unpacking)"},
    {"\x1F\x8B", "is gzipped twice; run gunzip on it once"},
    {"\x89GWY", "is a gpuwhy recording that is compressed or piped; give its folder, unpacked"},
    {"version https://git-lfs", "is a Git LFS pointer; fetch the real file with: git lfs pull"},
};

std::string readable_formats() {
  std::string names = "gpuwhy reads its own recordings";
  for (const Format& format : kFormats) names += fmt::format(" and {}", format.name);
  return names;
}

[[noreturn]] void refuse(const ByteStream& stream) {
  constexpr size_t kTarMagicAt = 257;
  const std::string path = stream.path().string();
  const std::string_view head = stream.head();
  if (!stream.damage().empty()) throw Foreign("{} cannot be read: {}; copy it again", path, stream.damage());
  if (head.find_first_not_of(" \t\r\n") == std::string_view::npos) {
    throw Foreign("{} is empty; did the profiler finish writing it?", path);
  }
  for (const Lookalike& lookalike : kLookalikes) {
    if (head.starts_with(lookalike.magic)) throw Foreign("{} {}", path, lookalike.advice);
  }
  if (head.size() > kTarMagicAt && head.substr(kTarMagicAt).starts_with("ustar")) {
    throw Foreign("{} is a tar archive; unpack it and give the folder", path);
  }
  throw Foreign("{} is not in a known format; {}", path, readable_formats());
}

model::Part read_file(const Path& path) {
  ByteStream stream(path);
  for (const Format& format : kFormats) {
    if (format.recognises(stream.head())) return format.read(stream);
  }
  refuse(stream);
}

// A folder may hold anything beside its traces. That none of its files is one shows only after the last.
struct Folder {
  Path path;
  size_t file_count;
  std::atomic<size_t> foreign_count = 0;
};

model::Part read_file_in(Folder& folder, const Path& path) {
  try {
    return read_file(path);
  } catch (const Error& error) {
    if (++folder.foreign_count == folder.file_count) {
      throw Error("{} holds no recording or trace ({})", folder.path.string(), error.what());
    }
    // Notes and logs are passed over in silence, but what may have been a rank is not.
    const bool may_be_trace =
        contains(path.filename().string(), ".json") || dynamic_cast<const Foreign*>(&error) == nullptr;
    return may_be_trace ? model::Part{.warnings = {fmt::format("left out: {}", error.what())}}
                        : model::Part{};
  }
}

void add_folder(const Path& path, model::Job& job) {
  std::vector<Path> files = list_folder(path);
  std::erase_if(files, [](const Path& file) {
    std::error_code ignored;
    return !std::filesystem::is_regular_file(file, ignored) || file.filename().string().starts_with('.');
  });
  // gunzip -k leaves the same trace twice.
  const std::set<Path> names(files.begin(), files.end());
  std::erase_if(files, [&](const Path& file) {
    return file.extension() == ".gz" && names.contains(Path(file).replace_extension());
  });
  if (files.empty()) {
    throw Error("{} holds no recording or trace; make one with: gpuwhy run -- COMMAND", path.string());
  }
  const auto folder = std::make_shared<Folder>();
  folder->path = path;
  folder->file_count = files.size();
  for (const Path& file : files) {
    job.parts.emplace_back([folder, file] { return read_file_in(*folder, file); });
  }
}

std::string run_id_of(const Path& path) {
  std::error_code ignored;
  Path name = std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
  name = name.has_filename() ? name.filename() : name.parent_path().filename();
  while (lower_case(name.extension().string()) == ".gz" || lower_case(name.extension().string()) == ".json") {
    name = name.stem();
  }
  return name.string();
}

}  // namespace

model::Job open_files(const std::vector<Path>& paths) {
  model::Job job;
  std::set<Path> seen;
  for (const Path& path : paths) {
    if (!seen.insert(path.lexically_normal()).second) continue;
    if (is_folder(path)) {
      add_folder(path, job);
    } else {
      job.parts.emplace_back([path] { return read_file(path); });
    }
  }
  job.commands.push_back({.run_id = run_id_of(paths.at(0)),
                          .ending = {model::Status::imported},
                          .wall_offset_ns = wall_time_ns()});
  return job;
}

}  // namespace gpuwhy::import
