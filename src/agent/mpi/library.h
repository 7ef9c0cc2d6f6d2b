// The process's MPI library: which ABI it has, and the functions that we ask it things with. They are called
// only with arguments that it has just accepted from the program, so they never reach an error handler.
#pragma once

#include "agent/interpose/hook.h"

namespace gpuwhy::agent::mpi {

// An int in MPICH and a pointer in Open MPI.
using Handle = uint64_t;

struct Abi {
  size_t handle_bytes;  // 0 if the ABI is unknown
  Word in_place;
  Word status_ignore;
  size_t source_offset;  // in a status
  int proc_null;
  int root;
  int cartesian;  // kinds of topology
  int graph;
};

struct Library {
  Abi abi;
  Handle world;
  Handle self;
  Handle null_communicator;
  Handle null_request;

  // A handle that these return fills the low bytes of a Handle, which must be 0 before.
  int (*initialized)(int*);
  int (*type_size)(Handle, int64_t*);
  int (*comm_size)(Handle, int*);
  int (*comm_rank)(Handle, int*);
  int (*comm_test_inter)(Handle, int*);
  int (*comm_remote_size)(Handle, int*);
  int (*comm_get_name)(Handle, char*, int*);
  int (*comm_group)(Handle, Handle*);
  int (*comm_remote_group)(Handle, Handle*);
  int (*win_get_group)(Handle, Handle*);
  int (*group_translate_ranks)(Handle, int, const int*, Handle, int*);
  int (*group_free)(Handle*);
  int (*topo_test)(Handle, int*);
  int (*cartdim_get)(Handle, int*);
  int (*cart_shift)(Handle, int, int, int*, int*);
  int (*graph_neighbors_count)(Handle, int, int*);
  int (*dist_graph_neighbors_count)(Handle, int*, int*, int*);

  bool is_known() const { return abi.handle_bytes != 0; }
  bool has_int_handles() const { return abi.handle_bytes == sizeof(int); }
  Handle handle(Word argument) const {
    return has_int_handles() ? static_cast<uint32_t>(argument) : argument;
  }

  Handle handle_at(Word array, size_t index = 0) const {
    if (has_int_handles()) return reinterpret_cast<const uint32_t*>(array)[index];
    return reinterpret_cast<const uint64_t*>(array)[index];
  }

  int source_of(Word status) const { return *reinterpret_cast<const int*>(status + abi.source_offset); }
  int64_t bytes_of(Word status) const;
};

// Set before is_traced() first returns true.
extern Library library;

// Whether calls from `caller` are the program's, to the one MPI that we trace.
bool is_traced(const char* name, const void* caller, const void* next);

}  // namespace gpuwhy::agent::mpi
