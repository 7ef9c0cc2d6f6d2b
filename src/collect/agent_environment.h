#pragma once

#include "base/system.h"
#include "collect/options.h"

namespace gpuwhy::collect {

// Beside the command, in ../lib/gpuwhy. Throws Error.
Path find_agent();

uint32_t sources_wanted(const RunOptions& options, const Environment& environment);

// Makes each wanted runtime load the agent, and passes the options on. The user's own settings of the
// runtimes' variables stay in force.
void arrange_agent(const RunOptions& options, const Path& agent, Environment& environment);

}  // namespace gpuwhy::collect
