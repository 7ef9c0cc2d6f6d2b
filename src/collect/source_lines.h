#pragma once

#include "base/file.h"
#include "recording/agent_names.h"

namespace gpuwhy::collect {

// Turns the code addresses in the names of constructs into source lines: "omp target /opt/app+0x1a2b" becomes
// "omp target saxpy.c:12", or without debug information "omp target saxpy (app+0x1a2b)".
recording::Renamer source_line_renamer();

// Answers agents that need such a name at once, for --region, on a thread that ends with the process.
void serve_source_lines(const Path& session_folder);

}  // namespace gpuwhy::collect
