// Where NCCL is not given our plugin, the preloaded agent's hooks still see its calls.
#include <unistd.h>

#include "base/text.h"
#include "collect/hooks/hooks.h"
#include "wire/variables.h"

namespace gpuwhy::collect {
namespace {

constexpr const char* kPluginVariable = "NCCL_PROFILER_PLUGIN";

bool exists(const std::string& path) {
  return access(path.c_str(), F_OK) == 0;
}

// The environment would override NCCL's files.
bool plugin_is_configured(const Environment& environment) {
  std::string own = value_of(environment, "NCCL_CONF_FILE");
  if (own.empty()) own = value_of(environment, "HOME") + "/.nccl.conf";
  const std::string lines = "\n" + read_system_file(own) + "\n" + read_system_file("/etc/nccl.conf");
  return contains(lines, std::string("\n") + kPluginVariable + "=");
}

// NCCL loads this one unasked.
bool plugin_is_installed(const Environment& environment) {
  const std::string folders =
      value_of(environment, "LD_LIBRARY_PATH") +
      ":/usr/local/lib:/usr/lib64:/usr/lib/x86_64-linux-gnu:/usr/lib/aarch64-linux-gnu";
  for (const std::string& folder : split(folders, ':')) {
    if (exists(folder + "/libnccl-profiler.so")) return true;
  }
  return false;
}

}  // namespace

void hook_nccl(uint32_t sources, const Path& agent, Environment& environment) {
  if ((sources & wire::kNccl) == 0 || !value_of(environment, kPluginVariable).empty()) return;
  // RCCL reads the same variable, and is better off without a plugin; see agent/nccl/plugin.cpp.
  const bool amd_only = exists("/dev/kfd") && !exists("/dev/nvidiactl");
  if (amd_only || plugin_is_configured(environment) || plugin_is_installed(environment)) return;
  // NCCL 2.27.3 takes no path, and all releases take the name of a library that is loaded already.
  const bool preloaded = contains(value_of(environment, "LD_PRELOAD"), agent.string());
  environment[kPluginVariable] = preloaded ? agent.filename() : agent;
}

}  // namespace gpuwhy::collect
