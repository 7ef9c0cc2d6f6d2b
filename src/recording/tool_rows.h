// A process that one of ROCm's commands traced is stored twice: as the agent saw it, and as the tool did.
#pragma once

#include "model/job.h"

namespace gpuwhy::recording {

// Among the sources of the tool's. There, `region_missed` means that recording was off at the start, and one
// without rows only carries warnings.
constexpr const char* kToolMark = "(tool)";

bool is_from_tool(const model::ProcessInfo& info);

// Adds the tool's rows to the agent's, without those that began while recording was off. `seen_by_agent` is
// empty if the process never called the agent.
model::Process merge_tool_rows(std::optional<model::Process> seen_by_agent,
                               const model::Process& seen_by_tool);

}  // namespace gpuwhy::recording
