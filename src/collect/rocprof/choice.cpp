#include "collect/rocprof/choice.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "collect/agent_environment.h"
#include "collect/rocprof/program.h"
#include "wire/variables.h"

namespace gpuwhy::collect::rocprof {
namespace {

bool is_there(const Path& path) {
  return access(path.c_str(), F_OK) == 0;
}

bool has_amd_gpu(const Environment& environment) {
  return is_there(value_of(environment, "GPUWHY_SYSROOT") + "/sys/class/kfd");
}

bool is_under_a_tool(const Environment& environment) {
  return environment.contains("ROCP_TOOL_LIB") || environment.contains("ROCTRACER_DOMAIN") ||
         contains(value_of(environment, "ROCP_TOOL_LIBRARIES"), "librocprofiler-sdk-tool");
}

bool is_rocm_subfolder(const Path& name) {
  return name == "lib" || name == "lib64" || name == "hip" || name == "hsa" || name == "llvm";
}

struct LinkedRocm {
  Path root;  // empty if the program links none that has a profiler
  bool without_hip = false;
};

// Older releases keep HIP in ROOT/hip/lib, and all keep OpenMP's runtime in ROOT/llvm/lib or
// ROOT/lib/llvm/lib.
LinkedRocm linked_rocm(const std::vector<Path>& libraries) {
  constexpr int kMostLevels = 4;
  for (const std::string_view runtime : {"libamdhip64.so", "libhsa-runtime64.so", "libomptarget.so"}) {
    const auto library = std::find_if(libraries.begin(), libraries.end(), [&](const Path& path) {
      return path.filename().string().starts_with(runtime);
    });
    if (library == libraries.end()) continue;
    std::error_code ignored;
    Path root = std::filesystem::canonical(*library, ignored).parent_path();
    // A copy that came with an application is not the ROCm of some folder above it.
    for (int level = 0; level < kMostLevels && is_rocm_subfolder(root.filename()); ++level) {
      root = root.parent_path();
      if (is_there(root / "bin/rocprof") || is_there(root / "bin/rocprofv3"))
        return {root, runtime != "libamdhip64.so"};
    }
    break;
  }
  return {};
}

// Nothing where the agent can do it, which takes version 0 or 1 of the SDK.
std::optional<Tool> tool_needed_by(const Path& root) {
  for (const char* folder : {"lib", "lib64"}) {
    if (is_there(root / folder / "librocprofiler-sdk.so.0") ||
        is_there(root / folder / "librocprofiler-sdk.so.1")) {
      return std::nullopt;
    }
  }
  if (is_there(root / "bin/rocprofv3")) return Tool{root / "bin/rocprofv3"};
  if (is_there(root / "bin/rocprof")) return Tool{root / "bin/rocprof", true};
  return std::nullopt;
}

Path find_installed(const std::string& name, const Environment& environment) {
  for (const std::string& candidate :
       {name, value_of(environment, "ROCM_PATH") + "/bin/" + name, "/opt/rocm/bin/" + name}) {
    if (Path found = find_command(candidate, environment); !found.empty()) return found;
  }
  return {};
}

Error outside_launcher(const Tool& tool, const std::string& launcher, bool chosen) {
  return Error(
      "{} has to run once for each rank, so put gpuwhy inside the launcher: {} ... gpuwhy run {}-- PROGRAM",
      tool.name(), Path(launcher).filename().string(),
      chosen ? fmt::format("--amd-tool {} ", tool.name()) : "");
}

// A script may load any ROCm, and a tool of another hangs it. So only what a program links counts.
std::optional<Tool> choose_unasked(const RunOptions& options, const Environment& environment) {
  if (!has_amd_gpu(environment) || is_under_a_tool(environment)) return std::nullopt;
  const std::string program = program_of(options.command, environment);
  if (!is_launcher(program)) {
    const LinkedRocm rocm = linked_rocm(libraries_of(find_command(program, environment), environment));
    std::optional<Tool> tool = rocm.root.empty() ? std::nullopt : tool_needed_by(rocm.root);
    if (tool) tool->without_hip = rocm.without_hip;
    return tool;
  }
  const auto is_gpuwhy = [](const std::string& word) { return Path(word).filename() == "gpuwhy"; };
  if (std::any_of(options.command.begin(), options.command.end(), is_gpuwhy)) return std::nullopt;
  // Any of the launcher's words may be the program.
  for (size_t index = 1; index < options.command.size(); ++index) {
    const LinkedRocm rocm =
        linked_rocm(libraries_of(find_command(options.command[index], environment), environment));
    if (const auto tool = rocm.root.empty() ? std::nullopt : tool_needed_by(rocm.root)) {
      throw outside_launcher(*tool, program, false);
    }
  }
  return std::nullopt;
}

Tool choose_as_asked(const RunOptions& options, const Environment& environment) {
  Tool tool{.legacy = options.amd_tool == AmdTool::rocprof};
  if (is_under_a_tool(environment)) throw Error("the command already runs under one of ROCm's profilers");
  const std::string program = program_of(options.command, environment);
  if (is_launcher(program)) throw outside_launcher(tool, program, true);
  const Path file = find_command(program, environment);
  const LinkedRocm rocm = linked_rocm(libraries_of(file, environment));
  tool.without_hip = rocm.without_hip;
  if (!rocm.root.empty()) tool.command = find_command(rocm.root / "bin" / tool.name(), environment);
  if (tool.command.empty() && !rocm.root.empty()) {
    throw Error("the program's ROCm, {}, has no {}, and another's could hang it", rocm.root.string(),
                tool.name());
  }
  if (tool.command.empty()) tool.command = find_installed(tool.name(), environment);
  if (tool.command.empty()) {
    throw Error("there is no {} on PATH, in $ROCM_PATH/bin or in /opt/rocm/bin; load ROCm's module",
                tool.name());
  }
  // ROCm's own Python packages put their tools beside the interpreter.
  const Path bundled = bundled_rocm(file, environment);
  if (!bundled.empty() && tool.command.parent_path() != file.parent_path()) {
    throw Error(
        "this Python has a ROCm of its own in {}, which {} could hang; if the program does not load that, "
        "start "
        "it through sh -c",
        bundled.string(), tool.command.string());
  }
  return tool;
}

}  // namespace

std::optional<Tool> choose_tool(const RunOptions& options, const Environment& environment) {
  if (options.amd_tool == AmdTool::sdk || (sources_wanted(options, environment) & wire::kHip) == 0)
    return std::nullopt;
  return options.amd_tool == AmdTool::automatic ? choose_unasked(options, environment)
                                                : choose_as_asked(options, environment);
}

}  // namespace gpuwhy::collect::rocprof
