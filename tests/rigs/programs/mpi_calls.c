/* Every kind of MPI call, on three ranks. Beside each stands what its record must say, and that goes into the
   file expected-RANK. The data that arrives, and the errors, go into results-RANK. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { kNone = -1, kRanks = 3 };

static FILE *expected, *results;
static int rank, next, previous;
static int out[64], in[64];
static const int kCounts[] = {1, 2, 3};
static const int kPlaces[] = {0, 8, 16};

static void expect(const char* call, long bytes, int peer) {
  fprintf(expected, "%.*s %ld %d\n", (int)strcspn(call, "("), call, bytes, peer);
}

#define MOVES(bytes, peer, call) ((call), expect(#call, bytes, peer))
#define PLAIN(call) MOVES(0, kNone, call)
#define WORLD MPI_COMM_WORLD

static void note_results(void) {
  for (int i = 0; i < 64; ++i) fprintf(results, "%d%c", in[i], i < 63 ? ' ' : '\n');
}

static void point_to_point(void) {
  MPI_Request requests[2];
  MPI_Status status;
  MPI_Message message;
  MPI_Datatype strided;
  MPI_Type_vector(3, 2, 4, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  MOVES(24, next, MPI_Isend(out, 1, strided, next, 0, WORLD, requests));
  MPI_Type_free(&strided);
  MOVES(24, previous, MPI_Recv(in, 64, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE));
  PLAIN(MPI_Wait(requests, MPI_STATUS_IGNORE));

  MOVES(20, previous, MPI_Irecv(in + 8, 5, MPI_INT, previous, 1, WORLD, requests));
  MOVES(20, next, MPI_Ssend(out, 5, MPI_INT, next, 1, WORLD));
  PLAIN(MPI_Waitall(1, requests, &status));
  MOVES(8, next, MPI_Sendrecv(out, 2, MPI_INT, next, 2, in + 16, 9, MPI_INT, previous, 2, WORLD, &status));
  fprintf(results, "from %d tag %d\n", status.MPI_SOURCE, status.MPI_TAG);
  PLAIN(MPI_Send(out, 9, MPI_INT, MPI_PROC_NULL, 0, WORLD));
  PLAIN(MPI_Recv(in, 9, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status));

  MOVES(12, next, MPI_Issend(out, 3, MPI_INT, next, 3, WORLD, requests));
  MOVES(0, previous, MPI_Probe(MPI_ANY_SOURCE, 3, WORLD, MPI_STATUS_IGNORE));
  MOVES(0, previous, MPI_Mprobe(MPI_ANY_SOURCE, 3, WORLD, &message, MPI_STATUS_IGNORE));
  MOVES(12, previous, MPI_Mrecv(in + 24, 30, MPI_INT, &message, &status));
  for (int done = 0; !done;) MPI_Test(requests, &done, MPI_STATUS_IGNORE);
  expect("MPI_Test", 0, kNone);

  for (long count = 1; count <= 2; ++count) { /* the second round gets the same handles */
    MOVES(0, previous, MPI_Recv_init(in + 32, count, MPI_INT, previous, 4, WORLD, requests));
    MOVES(0, next, MPI_Send_init(out, count, MPI_INT, next, 4, WORLD, requests + 1));
    PLAIN(MPI_Startall(2, requests));
    expect("MPI_Start:MPI_Recv_init", 4 * count, previous);
    expect("MPI_Start:MPI_Send_init", 4 * count, next);
    MPI_Status statuses[2];
    PLAIN(MPI_Waitall(2, requests, statuses));
    MPI_Request_free(requests);
    MPI_Request_free(requests + 1);
  }
  note_results();
}

/* What is not significant on a rank is null there. */
static void collectives(void) {
  const long mine = 4L * kCounts[rank];
  const int root = rank == 1;
  const MPI_Datatype null = MPI_DATATYPE_NULL;
  const MPI_Datatype on_root = root ? MPI_INT : null;
  const MPI_Datatype off_root = root ? null : MPI_INT;
  const int own[] = {kCounts[rank], kCounts[rank], kCounts[rank]};
  MPI_Request request;
  PLAIN(MPI_Barrier(WORLD));
  MOVES(28, 2, MPI_Bcast(in, 7, MPI_INT, 2, WORLD));
  MOVES(16, 1, MPI_Reduce(root ? MPI_IN_PLACE : out, in, 4, MPI_INT, MPI_SUM, 1, WORLD));
  MOVES(12, kNone, MPI_Iallreduce(out, in + 4, 3, MPI_INT, MPI_SUM, WORLD, &request));
  PLAIN(MPI_Wait(&request, MPI_STATUS_IGNORE));
  MOVES(4, kNone, MPI_Scan(out, in + 8, 1, MPI_INT, MPI_SUM, WORLD));
  MOVES(8, 1, MPI_Gather(root ? MPI_IN_PLACE : out, root ? 99 : 2, off_root, in + 10, 2, on_root, 1, WORLD));
  note_results();
  MOVES(mine, 1,
        MPI_Gatherv(root ? MPI_IN_PLACE : out, kCounts[rank], off_root, in, root ? kCounts : NULL,
                    root ? kPlaces : NULL, on_root, 1, WORLD));
  MOVES(mine, 1,
        MPI_Scatterv(out, root ? kCounts : NULL, root ? kPlaces : NULL, on_root,
                     root ? MPI_IN_PLACE : in + 24, kCounts[rank], off_root, 1, WORLD));
  MOVES(8, 1, MPI_Scatter(out, 2, on_root, in + 28, 2, MPI_INT, 1, WORLD));
  MOVES(8, kNone, MPI_Allgather(out, 2, MPI_INT, in + 32, 2, MPI_INT, WORLD));
  MOVES(mine, kNone, MPI_Allgatherv(MPI_IN_PLACE, 0, null, in, kCounts, kPlaces, MPI_INT, WORLD));
  MOVES(mine, kNone, MPI_Reduce_scatter(out, in + 40, kCounts, MPI_INT, MPI_SUM, WORLD));
  MOVES(8, kNone, MPI_Reduce_scatter_block(out, in + 44, 2, MPI_INT, MPI_SUM, WORLD));
  MOVES(24, kNone, MPI_Alltoall(MPI_IN_PLACE, 0, null, in + 32, 2, MPI_INT, WORLD));
  note_results();
  MOVES(24, kNone, MPI_Alltoallv(out, kCounts, kPlaces, MPI_INT, in, own, kPlaces, MPI_INT, WORLD));
  const MPI_Datatype types[] = {MPI_INT, MPI_SHORT, MPI_CHAR};
  const MPI_Datatype own_types[] = {types[rank], types[rank], types[rank]};
  MOVES(11, kNone,
        MPI_Ialltoallw(out, kCounts, kPlaces, types, in + 32, own, kPlaces, own_types, WORLD, &request));
  PLAIN(MPI_Wait(&request, MPI_STATUS_IGNORE));
#if MPI_VERSION >= 4
  const MPI_Count counts[] = {1, 2, 3};
  const MPI_Aint places[] = {0, 8, 16};
  MOVES(mine, kNone, MPI_Allgatherv_c(MPI_IN_PLACE, 0, null, in, counts, places, MPI_INT, WORLD));
  PLAIN(MPI_Allreduce_init(out, in + 48, 5, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request));
  PLAIN(MPI_Start(&request));
  expect("MPI_Start:MPI_Allreduce_init", 20, kNone);
  PLAIN(MPI_Wait(&request, MPI_STATUS_IGNORE));
  MPI_Request_free(&request);
#endif
  note_results();
}

static void neighbors(void) {
  MPI_Comm line, star;
  PLAIN(MPI_Cart_create(WORLD, 1, (int[]){kRanks}, (int[]){0}, 0, &line));
  MOVES(rank == 1 ? 16 : 8, kNone, MPI_Neighbor_alltoall(out, 2, MPI_INT, in, 2, MPI_INT, line));
  MOVES(12, kNone, MPI_Neighbor_allgather(out, 3, MPI_INT, in + 8, 3, MPI_INT, line));
  PLAIN(MPI_Comm_free(&line));
  const int hub = rank == 0;
  PLAIN(MPI_Dist_graph_create_adjacent(WORLD, !hub, (int[]){0}, kCounts, 2 * hub, (int[]){1, 2}, kCounts,
                                       MPI_INFO_NULL, 0, &star));
  MOVES(hub ? 12 : 0, kNone,
        MPI_Neighbor_alltoallv(out, kCounts, kPlaces, MPI_INT, in + 16, &rank, kPlaces, MPI_INT, star));
  PLAIN(MPI_Comm_free(&star));
  note_results();
}

/* Each communicator gets one MPI_Ibarrier, by which the test finds it. */
static void use(MPI_Comm comm, const char* name) {
  MPI_Request request;
  MPI_Comm_set_name(comm, name);
  PLAIN(MPI_Ibarrier(comm, &request));
  PLAIN(MPI_Wait(&request, MPI_STATUS_IGNORE));
}

static void communicators(void) {
  MPI_Comm comm, part, both;
  MPI_Request request;
  PLAIN(MPI_Comm_dup(WORLD, &comm));
  use(comm, "first copy");
  PLAIN(MPI_Comm_free(&comm));
  PLAIN(MPI_Comm_split(WORLD, 0, -rank, &comm)); /* with the handle just freed */
  use(comm, "reversed");
  MOVES(4, 2, MPI_Bcast(in, 1, MPI_INT, 0, comm));
  MOVES(4, next, MPI_Sendrecv_replace(in, 1, MPI_INT, 2 - next, 0, 2 - previous, 0, comm, MPI_STATUS_IGNORE));

  MPI_Win window;
  int* memory = NULL;
  PLAIN(MPI_Win_allocate(64, 4, MPI_INFO_NULL, comm, &memory, &window));
  PLAIN(MPI_Comm_free(&comm));
  memset(memory, 0, 64);
  PLAIN(MPI_Win_fence(0, window));
  MOVES(12, next, MPI_Put(out, 3, MPI_INT, 2 - next, 0, 3, MPI_INT, window));
  MOVES(8, next, MPI_Accumulate(out, 2, MPI_INT, 2 - next, 4, 2, MPI_INT, MPI_SUM, window));
  PLAIN(MPI_Win_fence(MPI_MODE_NOSUCCEED, window));
  MOVES(0, previous, MPI_Win_lock(MPI_LOCK_SHARED, 2 - previous, 0, window));
  MOVES(24, previous, MPI_Get(in + 8, 6, MPI_INT, 2 - previous, 0, 6, MPI_INT, window));
  MOVES(4, previous, MPI_Fetch_and_op(out, in + 16, MPI_INT, 2 - previous, 8, MPI_SUM, window));
  MOVES(0, previous, MPI_Win_unlock(2 - previous, window));
  PLAIN(MPI_Win_free(&window));

  PLAIN(MPI_Comm_idup(WORLD, &comm, &request));
  PLAIN(MPI_Wait(&request, MPI_STATUS_IGNORE));
  use(comm, "second copy");
  PLAIN(MPI_Comm_split(WORLD, rank == 0 ? MPI_UNDEFINED : 0, 0, &part));
  if (rank != 0) use(part, "without 0");
  MPI_Group all, pair;
  MPI_Comm_group(WORLD, &all);
  for (int other = 1; other < kRanks; ++other) {
    if (rank != 0 && rank != other) continue;
    MPI_Group_incl(all, 2, (int[]){0, other}, &pair);
    PLAIN(MPI_Comm_create_group(WORLD, pair, 7, &part));
    use(part, other == 1 ? "0 and 1" : "0 and 2");
  }
  PLAIN(MPI_Comm_split(comm, rank == 2, 0, &part));
  use(part, rank == 2 ? "right" : "left");
  PLAIN(MPI_Intercomm_create(part, 0, WORLD, rank == 2 ? 0 : 2, 9, &both));
  use(both, "between");
  const int root = rank == 2 ? 1 : rank == 1 ? MPI_ROOT : MPI_PROC_NULL;
  MOVES(rank == 0 ? 0 : 8, rank == 2 ? 1 : kNone, MPI_Bcast(in + 20, 2, MPI_INT, root, both));
  MOVES(rank == 2 ? 8 : 0, rank == 2 ? 1 : kNone,
        MPI_Gather(out, 2, rank == 2 ? MPI_INT : MPI_DATATYPE_NULL, in + 24, 2, MPI_INT, root, both));
  MOVES(rank == 2 ? 8 : 4, kNone, MPI_Alltoall(out, 1, MPI_INT, in + 28, 1, MPI_INT, both));
  PLAIN(MPI_Intercomm_merge(both, rank == 2, &comm));
  use(comm, "merged");
  note_results();
}

/* MPI-IO makes MPI calls of its own, none of which may show. */
static void files(void) {
  MPI_File file;
  MPI_File_open(WORLD, "shared-file", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
  MPI_File_write_at_all(file, 16L * rank, out, 4, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
}

static void note_error(MPI_Comm* comm, int* code, ...) {
  int kind = 0;
  MPI_Error_class(*code, &kind);
  fprintf(results, "error of class %d on %s\n", kind, *comm == WORLD ? "world" : "another");
  *code = MPI_SUCCESS; /* which some calls then return */
}

static void errors(void) {
  MPI_Errhandler handler;
  MPI_Comm_create_errhandler(note_error, &handler);
  MPI_Comm_set_errhandler(WORLD, handler);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
  PLAIN(MPI_Send(out, 1, MPI_DATATYPE_NULL, next, 0, WORLD));
  PLAIN(MPI_Send(out, 1, MPI_INT, 99, 0, WORLD));
  PLAIN(MPI_Barrier(MPI_COMM_NULL));
  PLAIN(MPI_Bcast(in, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, WORLD));
  MPI_Type_free(&(MPI_Datatype){MPI_DATATYPE_NULL});
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  next = (rank + 1) % kRanks;
  previous = (rank + kRanks - 1) % kRanks;
  for (int i = 0; i < 64; ++i) out[i] = 100 * rank + i;
  char name[32];
  snprintf(name, sizeof name, "expected-%d", rank);
  expected = fopen(name, "w");
  snprintf(name, sizeof name, "results-%d", rank);
  results = fopen(name, "w");
  expect("MPI_Init", 0, kNone);
  point_to_point();
  collectives();
  neighbors();
  communicators();
  files();
  errors();
  PLAIN(MPI_Finalize());
  return 0;
}
