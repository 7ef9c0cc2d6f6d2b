/* Small MPI programs for any number of ranks, chosen by the argument. */
#include <gpuwhy/gpuwhy.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { kThreads = 4, kRounds = 200, kPolls = 200000 };

static int rank;

__attribute__((weak)) int MPI_Isendrecv_replace_c();

static void sum(void) {
  int total = 0;
  for (int i = 0; i < 3; ++i) MPI_Allreduce(&rank, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) printf("total %d, MPI 4: %d\n", total, MPI_Isendrecv_replace_c != NULL);
}

static void paused(void) {
  MPI_Comm copy;
  MPI_Request request;
  gpuwhy_stop();
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  MPI_Send_init(&rank, 1, MPI_INT, rank, 0, copy, &request);
  for (int i = 0; i < 4; ++i) {
    if (i == 1 + rank) gpuwhy_start();
    MPI_Barrier(copy);
  }
  int arrived = 0;
  MPI_Start(&request);
  MPI_Recv(&arrived, 1, MPI_INT, rank, 0, copy, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void poll_in_vain(void) {
  int found = 0;
  for (int i = 0; i < kPolls; ++i) MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
}

/* Handles are made and freed all the time, so that threads get each other's. */
static void* churn(void* argument) {
  char from[kRounds] = {0};
  char into[kRounds];
  for (int round = 1; round <= kRounds; ++round) {
    MPI_Comm copy;
    MPI_Datatype type;
    MPI_Comm_dup(*(MPI_Comm*)argument, &copy);
    MPI_Type_contiguous(round, MPI_CHAR, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(from, 1, type, 0, 0, into, 1, type, 0, 0, copy, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
    MPI_Comm_free(&copy);
  }
  return NULL;
}

static void threads(void) {
  pthread_t ids[kThreads];
  MPI_Comm own[kThreads];
  for (int i = 0; i < kThreads; ++i) MPI_Comm_dup(MPI_COMM_SELF, &own[i]);
  for (int i = 0; i < kThreads; ++i) pthread_create(&ids[i], NULL, churn, &own[i]);
  for (int i = 0; i < kThreads; ++i) pthread_join(ids[i], NULL);
}

/* Only MPICH accepts this from ranks other than the root. */
static void nothing_in_place(void) {
  int data[2] = {0};
  const int* counts = rank == 0 ? (const int[]){2, 0} : NULL;
  const int* places = rank == 0 ? (const int[]){0, 2} : NULL;
  MPI_Gatherv(MPI_IN_PLACE, 0, MPI_INT, data, counts, places, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Scatterv(data, counts, places, MPI_INT, MPI_IN_PLACE, 0, MPI_INT, 0, MPI_COMM_WORLD);
}

static void die_waiting(void) {
  int never = 0;
  alarm(1);
  MPI_Recv(&never, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

int main(int argc, char** argv) {
  const int threaded = strcmp(argv[1], "threads") == 0;
  int provided = 0;
  MPI_Init_thread(&argc, &argv, threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (threaded && provided == MPI_THREAD_MULTIPLE) threads();
  if (strcmp(argv[1], "sum") == 0) sum();
  if (strcmp(argv[1], "paused") == 0) paused();
  if (strcmp(argv[1], "poll") == 0) poll_in_vain();
  if (strcmp(argv[1], "in-place") == 0) nothing_in_place();
  if (strcmp(argv[1], "hang") == 0) die_waiting();
  return MPI_Finalize();
}
