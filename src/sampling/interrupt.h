#pragma once

#include <functional>

#include "sampling/memory.h"
#include "sampling/proc_file.h"
#include "sampling/snapshot.h"

namespace gpuwhy::sampling {

// For --sample-interrupt: stops the thread with ptrace, copies it, calls `meanwhile` and lets it go. If it
// was just entering a call such as epoll_wait, that call fails with EINTR. Nothing if it cannot be traced.
std::optional<Snapshot> interrupt(int tid, const ProcFile& thread, const Memory& memory,
                                  const std::function<void()>& meanwhile);

}  // namespace gpuwhy::sampling
