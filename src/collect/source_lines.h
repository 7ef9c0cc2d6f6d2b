#pragma once

#include "recording/agent_names.h"

namespace gpuwhy::collect {

// Turns the code addresses in the names of constructs into source lines.
recording::Renamer source_line_renamer();

}  // namespace gpuwhy::collect
