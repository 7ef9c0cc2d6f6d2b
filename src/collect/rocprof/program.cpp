#include "collect/rocprof/program.h"

#include <elf.h>
#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "collect/rocprof/helper.h"

namespace gpuwhy::collect::rocprof {
namespace {

// These become the command that follows their options.
constexpr std::string_view kWrappers[] = {"env",    "nice",    "nohup", "numactl", "hwloc-bind",
                                          "stdbuf", "taskset", "time",  "timeout"};
constexpr std::string_view kLaunchers[] = {"srun",       "sbatch",    "salloc",      "mpirun",   "mpiexec",
                                           "orterun",    "prterun",   "oshrun",      "aprun",    "jsrun",
                                           "ibrun",      "flux",      "ssh",         "torchrun", "deepspeed",
                                           "accelerate", "apptainer", "singularity", "docker",   "podman"};

// "mpiexec.hydra" is mpiexec.
template <size_t Count>
bool is_among(const std::string& program, const std::string_view (&names)[Count]) {
  return std::find(names, names + Count, Path(program).stem().string()) != names + Count;
}

template <class Header>
Header header_at(const File& file, uint64_t offset) {
  Header header{};
  const std::string bytes = file.read_at(offset, sizeof header);
  std::memcpy(&header, bytes.data(), bytes.size());
  return header;
}

std::string loader_of(const Path& program) {
  constexpr size_t kLongestPath = 4096;
  const File file = File::open_to_read(program);
  const auto elf = header_at<Elf64_Ehdr>(file, 0);
  if (std::memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0 || elf.e_ident[EI_CLASS] != ELFCLASS64) return {};
  for (uint64_t index = 0; index < elf.e_phnum; ++index) {
    const auto segment = header_at<Elf64_Phdr>(file, elf.e_phoff + index * elf.e_phentsize);
    if (segment.p_type != PT_INTERP) continue;
    const std::string path = file.read_at(segment.p_offset, kLongestPath);
    return path.substr(0, path.find('\0'));
  }
  return {};
}

Path python_of(const Path& program, const Environment& environment) {
  constexpr size_t kLongestLine = 256;
  if (program.filename().string().starts_with("python")) return program;
  const std::string head = File::open_to_read(program).read_at(0, kLongestLine);
  if (!head.starts_with("#!")) return {};
  for (const std::string& word : split(head.substr(2, head.find('\n') - 2), ' ')) {
    if (Path(word).filename().string().starts_with("python")) return find_command(word, environment);
  }
  return {};
}

Path first_match(const std::string& pattern) {
  glob_t matches{};
  Path first = glob(pattern.c_str(), GLOB_BRACE, nullptr, &matches) == 0 ? matches.gl_pathv[0] : "";
  globfree(&matches);
  return first;
}

}  // namespace

Path find_command(const std::string& name, const Environment& environment) {
  std::error_code ignored;
  const std::string path = environment.contains("PATH") ? value_of(environment, "PATH") : "/bin:/usr/bin";
  for (const std::string& folder : contains(name, "/") ? std::vector<std::string>{"."} : split(path, ':')) {
    const Path file = Path(folder) / name;
    if (access(file.c_str(), X_OK) == 0 && !is_folder(file)) {
      return std::filesystem::absolute(file, ignored).lexically_normal();
    }
  }
  return {};
}

std::string program_of(const std::vector<std::string>& command, const Environment& environment) {
  if (!is_among(command[0], kWrappers)) return command[0];
  for (const std::string& word : command) {
    // It will not load what we would see it load.
    if (word.starts_with("LD_") || word.starts_with("PATH=")) break;
    if (!is_among(word, kWrappers) && !find_command(word, environment).empty()) return word;
  }
  return command[0];
}

bool is_launcher(const std::string& program) {
  return is_among(program, kLaunchers);
}

std::vector<Path> libraries_of(const Path& program, const Environment& environment) {
  std::vector<Path> libraries;
  try {
    // Only the loader itself is asked: with ldd's variable, a program that has another would really run.
    const Path loader = loader_of(program);
    if (!loader.filename().string().starts_with("ld-")) return {};
    std::error_code ignored;
    const Helper lister({loader, "--list", std::filesystem::canonical(program, ignored)}, environment);
    // Lines read "\tlibc.so.6 => /lib/libc.so.6 (0x7f00)".
    for (const std::string& line : split(lister.listen(std::nullopt), '\n')) {
      const size_t arrow = line.find(" => ");
      const size_t start = arrow == std::string::npos ? 1 : arrow + 4;
      const size_t end = line.rfind(" (0x");
      if (end != std::string::npos && end > start) libraries.emplace_back(line.substr(start, end - start));
    }
  } catch (const Error&) {
    // Starting it will say what is wrong with it, if anything is.
  }
  return libraries;
}

Path bundled_rocm(const Path& program, const Environment& environment) {
  try {
    const Path python = python_of(program, environment);
    if (python.empty()) return {};
    std::vector<std::string> folders = split(value_of(environment, "PYTHONPATH"), ':');
    for (const Path& prefix :
         {python.parent_path().parent_path(), Path(value_of(environment, "HOME")) / ".local"}) {
      folders.push_back(prefix / "{lib,lib64,local/lib}/python3*/*-packages");
    }
    for (const std::string& folder : folders) {
      Path found = first_match(folder + "/{torch,_rocm_sdk_core}/lib/libamdhip64.so*");
      if (!found.empty()) return found.parent_path();
    }
  } catch (const Error&) {
    // It cannot be read, so it is no script.
  }
  return {};
}

}  // namespace gpuwhy::collect::rocprof
