/* A site's tool in the manner of Darshan: it counts calls, and reduces its counts as the program ends. */
#include <mpi.h>
#include <stdio.h>

static int seen;

int MPI_Allreduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm) {
  ++seen;
  return PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
}

int MPI_Finalize(void) {
  int all = 0;
  int rank = 0;
  PMPI_Reduce(&seen, &all, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) printf("the wrapper saw %d\n", all);
  return PMPI_Finalize();
}
