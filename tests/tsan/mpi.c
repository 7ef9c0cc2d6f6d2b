/* An MPI that moves no data. A real one's locks would hide the agent's races, or be invisible to the
   sanitizer. Here threads synchronise only where one gets a handle that another has freed. */
#include "mpi.h"

#include <stdatomic.h>
#include <stdint.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { kRanks = 64, kFirstHandle = 0x44010000, kHandles = 256 };

static atomic_bool taken[kHandles];

static int make(int* handle) {
  for (int index = 0;; index = (index + 1) % kHandles) {
    if (atomic_load_explicit(&taken[index], memory_order_relaxed)) continue;
    if (atomic_exchange_explicit(&taken[index], 1, memory_order_acquire)) continue;
    *handle = kFirstHandle + index;
    return 0;
  }
}

static int release(int* handle) {
  atomic_store_explicit(&taken[*handle - kFirstHandle], 0, memory_order_release);
  *handle = 0;
  return 0;
}

#define FUNCTION(name, body, ...) \
  int name(__VA_ARGS__) {         \
    body;                         \
    return 0;                     \
  }

// clang-format off
FUNCTION(MPIR_Dup_fn, , void)
FUNCTION(MPI_Init_thread, *provided = required, int* argc, char*** argv, int required, int* provided)
FUNCTION(MPI_Comm_get_parent, make(parent), int* parent)
FUNCTION(MPI_Comm_create_from_group, make(made), int group, const char* tag, int info, int handler, int* made)
FUNCTION(MPI_Comm_split, make(made), int comm, int color, int key, int* made)
FUNCTION(MPI_Comm_free, release(comm), int* comm)
FUNCTION(MPI_Comm_create_errhandler, *made = 1, void (*function)(int*, int*, ...), int* made)
FUNCTION(MPI_Allreduce, , const void* from, void* into, int count, int type, int op, int comm)
FUNCTION(MPI_Send, , const void* from, int count, int type, int peer, int tag, int comm)
FUNCTION(MPI_Send_init, make(made), const void* from, int count, int type, int peer, int tag, int comm, int* made)
FUNCTION(MPI_Start, , int* request)
FUNCTION(MPI_Request_free, release(request), int* request)
FUNCTION(MPI_Iprobe, *found = 0, int source, int tag, int comm, int* found, MPI_Status* status)
FUNCTION(MPI_Mprobe, make(made); *status = ((MPI_Status){4, 0, source}),
         int source, int tag, int comm, int* made, MPI_Status* status)
FUNCTION(MPI_Mrecv, release(message), void* into, int count, int type, int* message, MPI_Status* status)

FUNCTION(PMPI_Initialized, *flag = 1, int* flag)
FUNCTION(PMPI_Type_size_x, *size = 4, int type, int64_t* size)
FUNCTION(PMPI_Comm_size, *size = kRanks, int comm, int* size)
FUNCTION(PMPI_Comm_rank, *rank = 0, int comm, int* rank)
FUNCTION(PMPI_Comm_test_inter, *flag = 0, int comm, int* flag)
FUNCTION(PMPI_Comm_get_name, *name = 0; *length = 0, int comm, char* name, int* length)
FUNCTION(PMPI_Comm_group, *group = 1, int comm, int* group)
FUNCTION(PMPI_Group_translate_ranks, *into = *ranks, int from, int count, const int* ranks, int to, int* into)
FUNCTION(PMPI_Group_free, *group = 0, int* group)

/* Never called here. */
FUNCTION(PMPI_Comm_remote_size, , void)
FUNCTION(PMPI_Comm_remote_group, , void)
FUNCTION(PMPI_Win_get_group, , void)
FUNCTION(PMPI_Topo_test, , void)
FUNCTION(PMPI_Cartdim_get, , void)
FUNCTION(PMPI_Cart_shift, , void)
FUNCTION(PMPI_Graph_neighbors_count, , void)
FUNCTION(PMPI_Dist_graph_neighbors_count, , void)
// clang-format on
