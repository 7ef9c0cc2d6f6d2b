// A call that failed can return MPI_SUCCESS once the program's own error handler has run: always in recent
// MPICH, and elsewhere if the handler clears the code. The arguments of such a call must not be looked at, so
// we stand in front of those handlers to learn of it.
#pragma once

#include "agent/interpose/hook.h"

namespace gpuwhy::agent::mpi {

// Goes up whenever a handler runs on this thread.
extern __thread uint32_t errors_handled;

// Set once there is a handler that we could not watch.
extern bool errors_may_be_hidden;

// What to give MPI in place of the program's function.
Word watched(Word handler);

}  // namespace gpuwhy::agent::mpi
