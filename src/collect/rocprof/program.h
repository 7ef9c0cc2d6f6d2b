// What can be told of a command before it runs.
#pragma once

#include "base/file.h"
#include "base/system.h"

namespace gpuwhy::collect::rocprof {

// As execvp finds it. Empty if it does not.
Path find_command(const std::string& name, const Environment& environment);

// The word that names the program, past the likes of numactl and env.
std::string program_of(const std::vector<std::string>& command, const Environment& environment);

// Whether it starts the real programs as ranks, on other nodes or in a container.
bool is_launcher(const std::string& program);

// The libraries that the dynamic loader gives it at its start. None for a script.
std::vector<Path> libraries_of(const Path& program, const Environment& environment);

// If it is Python or a Python script, an installed package's own copy of ROCm. Empty if there is none.
Path bundled_rocm(const Path& program, const Environment& environment);

}  // namespace gpuwhy::collect::rocprof
