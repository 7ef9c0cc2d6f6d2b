// What the agent and the collector agree on about OpenMP, OpenACC and Kokkos.
#pragma once

#include <cstddef>

namespace gpuwhy::wire {

// Beside the agent. It is what OpenACC runtimes and Kokkos load.
constexpr const char* kDirectivesLibrary = "libgpuwhy-directives.so";

// An agent that knows only where a construct returns to names it "omp target /path/to/module+0x1a2b". With
// --region it needs the final name at once, and asks for it at this socket in the session's folder: one
// packet each way.
constexpr const char* kSourceLineSocket = "source-lines";
constexpr size_t kLongestConstructName = 1279;

}  // namespace gpuwhy::wire
