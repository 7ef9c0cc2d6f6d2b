#include "import/formats.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <set>

#include "base/parallel.h"
#include "base/text.h"
#include "import/foreign.h"
#include "import/kineto/kineto.h"
#include "import/rocprof/rocprof.h"

namespace gpuwhy::import {
namespace {

// PyTorch's comes last, as it takes any JSON.
constexpr Format kFormats[] = {
    {"rocprofv3's CSV, rocprof's CSV and JSON", rocprof::recognises, rocprof::read},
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
    {"SQLite format 3", "is an SQLite database, which gpuwhy does not read; have the profiler write CSV"},
    {"version https://git-lfs", "is a Git LFS pointer; fetch the real file with: git lfs pull"},
};

std::string readable_formats() {
  std::string names = "gpuwhy reads its own recordings";
  for (const Format& format : kFormats) {
    names += fmt::format("{} {}", &format == std::end(kFormats) - 1 ? ", and" : ",", format.name);
  }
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
  size_t file_count = 0;
  std::atomic<size_t> foreign_count = 0;
  std::string refusal;  // of a file that is known, and so says more than that of any other
};

model::Part read_in(Folder& folder, const Path& path, const std::function<model::Part()>& read) {
  try {
    return read();
  } catch (const Error& error) {
    const bool foreign = dynamic_cast<const Foreign*>(&error) != nullptr;
    if (++folder.foreign_count == folder.file_count) {
      throw Error("{} holds no recording or trace ({})", folder.path.string(),
                  folder.refusal.empty() || !foreign ? error.what() : folder.refusal);
    }
    // Notes and logs are passed over in silence, but what may have been a rank is not.
    const std::string name = path.filename();
    const bool may_be_trace = contains(name, ".json") || contains(name, "_trace.csv") || !foreign;
    return may_be_trace ? model::Part{.warnings = {fmt::format("left out: {}", error.what())}}
                        : model::Part{};
  }
}

std::vector<Path> files_in(const Path& folder) {
  std::vector<Path> files = list_folder(folder);
  std::erase_if(files, [](const Path& file) {
    std::error_code ignored;
    return !std::filesystem::is_regular_file(file, ignored) || file.filename().string().starts_with('.');
  });
  // gunzip -k leaves the same trace twice.
  const std::set<Path> names(files.begin(), files.end());
  std::erase_if(files, [&](const Path& file) {
    return file.extension() == ".gz" && names.contains(Path(file).replace_extension());
  });
  return files;
}

// ROCm's tools make a folder for each host, rank or pass.
void add_files_below(const Path& folder, int depth, std::vector<Path>& files) {
  constexpr int kDeepest = 4;
  for (const Path& entry : list_folder(folder)) {
    std::error_code ignored;
    if (!std::filesystem::is_directory(std::filesystem::symlink_status(entry, ignored)) ||
        entry.filename().string().starts_with('.') || access(entry.c_str(), R_OK | X_OK) != 0) {
      continue;
    }
    for (const Path& file : files_in(entry)) {
      const std::string name = lower_case(file.filename().string());
      if (contains(name, ".csv") || contains(name, ".json") || name.ends_with(".db") ||
          contains(name, ".sysinfo"))
        files.push_back(file);
    }
    if (depth < kDeepest) add_files_below(entry, depth + 1, files);
  }
}

// ROCm's tools spread a process over several files, so theirs are picked out before any is read.
struct Sorted {
  std::vector<rocprof::OutputFile> rocprof;
  std::vector<Path> others;
  bool has_trace = false;
};

Sorted sort_out(const std::vector<Path>& files) {
  std::vector<std::optional<rocprof::Recognised>> kinds(files.size());
  std::atomic<bool> has_trace = false;
  parallel_for(files.size(), [&](size_t index) {
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(files[index], ignored)) return;
    try {
      const ByteStream stream(files[index]);
      kinds[index] = rocprof::recognise(stream);
      if (kinds[index] ? kinds[index]->refusal == nullptr : contains(stream.head(), "\"traceEvents\"")) {
        has_trace = true;
      }
    } catch (const Error&) {
      // Reading it will say why.
    }
  });
  Sorted sorted{.has_trace = has_trace};
  for (size_t index = 0; index < files.size(); ++index) {
    kinds[index] ? sorted.rocprof.push_back({files[index], *kinds[index]})
                 : sorted.others.push_back(files[index]);
  }
  return sorted;
}

std::string refusal_of(const rocprof::OutputFile& file) {
  return fmt::format("{} {}", file.path.string(), file.kind.refusal);
}

void warn_of_unread(const std::vector<rocprof::OutputFile>& files, model::Job& job) {
  std::vector<std::string> unread;
  for (const rocprof::OutputFile& file : files) {
    if (file.kind.content == rocprof::Content::unread) unread.push_back(file.path);
  }
  if (unread.empty()) return;
  job.warnings.push_back(
      fmt::format("left out {}{}: only kernels, copies and calls with their times are read", unread[0],
                  unread.size() > 1 ? fmt::format(" and {} more", unread.size() - 1) : ""));
}

void add_folder(const Path& path, model::Job& job) {
  Sorted sorted = sort_out(files_in(path));
  if (!sorted.has_trace) {
    std::vector<Path> below;
    add_files_below(path, 1, below);
    for (rocprof::OutputFile& file : sort_out(below).rocprof) sorted.rocprof.push_back(std::move(file));
  }
  const std::vector<rocprof::Output> outputs = rocprof::group_into_outputs(sorted.rocprof);
  const auto folder = std::make_shared<Folder>();
  folder->path = path;
  folder->file_count = outputs.size() + sorted.others.size();
  if (!outputs.empty()) {
    warn_of_unread(sorted.rocprof, job);
  } else if (!sorted.rocprof.empty()) {
    const auto telling = [](const auto& a, const auto& b) { return a.kind.content < b.kind.content; };
    folder->refusal = refusal_of(*std::max_element(sorted.rocprof.begin(), sorted.rocprof.end(), telling));
  }
  if (folder->file_count == 0 && !folder->refusal.empty()) {
    throw Error("{} holds no recording or trace ({})", path.string(), folder->refusal);
  }
  if (folder->file_count == 0) {
    throw Error("{} holds no recording or trace; make one with: gpuwhy run -- COMMAND", path.string());
  }
  for (const rocprof::Output& output : outputs) {
    job.parts.emplace_back([folder, output] {
      return read_in(*folder, output.name, [&] { return rocprof::read_output(output); });
    });
  }
  for (const Path& file : sorted.others) {
    job.parts.emplace_back(
        [folder, file] { return read_in(*folder, file, [&] { return read_file(file); }); });
  }
}

// A shell's *.csv also names the statistics beside the traces.
void add_files(const std::vector<Path>& files, model::Job& job) {
  const Sorted sorted = sort_out(files);
  const std::vector<rocprof::Output> outputs = rocprof::group_into_outputs(sorted.rocprof);
  if (outputs.empty() && !sorted.rocprof.empty()) throw Error("{}", refusal_of(sorted.rocprof[0]));
  warn_of_unread(sorted.rocprof, job);
  for (const rocprof::Output& output : outputs) {
    job.parts.emplace_back([output] { return rocprof::read_output(output); });
  }
  for (const Path& file : sorted.others) job.parts.emplace_back([file] { return read_file(file); });
}

std::string run_id_of(const Path& path) {
  std::error_code ignored;
  Path name = std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
  name = name.has_filename() ? name.filename() : name.parent_path().filename();
  const std::set<std::string> extensions = {".gz", ".json", ".csv"};
  while (extensions.contains(lower_case(name.extension().string()))) name = name.stem();
  return name.string();
}

}  // namespace

model::Job open_files(const std::vector<Path>& paths) {
  model::Job job;
  std::set<Path> seen;
  std::vector<Path> files;
  for (const Path& path : paths) {
    if (!seen.insert(path.lexically_normal()).second) continue;
    if (is_folder(path)) {
      add_folder(path, job);
    } else {
      files.push_back(path);
    }
  }
  add_files(files, job);
  job.commands.push_back({.run_id = run_id_of(paths.at(0)),
                          .ending = {model::Status::imported},
                          .wall_offset_ns = wall_time_ns()});
  return job;
}

model::Job open_tool_folder(const Path& folder) {
  model::Job job;
  for (rocprof::Output& output : rocprof::group_into_outputs(sort_out(files_in(folder)).rocprof)) {
    output.among_others = false;
    output.may_be_empty = true;
    job.parts.emplace_back([output] { return rocprof::read_output(output); });
  }
  return job;
}

}  // namespace gpuwhy::import
