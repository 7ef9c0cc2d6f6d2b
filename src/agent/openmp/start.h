#pragma once

namespace gpuwhy::agent::openmp {

// What came of the runtime's search for a tool.
enum class Start { not_asked, no_offload_yet, explained, tracing };

Start how_it_started();

}  // namespace gpuwhy::agent::openmp
