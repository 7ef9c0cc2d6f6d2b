// A loop around MPI_Test or MPI_Iprobe makes millions of calls a second that find nothing. Those that follow
// each other closely become one record, so that their time is known and they cannot flood the recording.
#pragma once

#include "agent/core/thread.h"

namespace gpuwhy::agent::mpi {

struct Polling {
  uint64_t polls;  // that are not yet written
  uint64_t start;
  uint64_t end;
  const char* cursor;  // of the thread's records, which moves if another source writes one in between
};

extern __thread Polling polling;

void add_empty_poll(Thread& thread, uint64_t start, uint64_t end);
void write_polling();

inline void end_polling() {
  if (polling.polls != 0) write_polling();
}

}  // namespace gpuwhy::agent::mpi
