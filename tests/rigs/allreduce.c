/* Rank r records r + 1 regions with the name that it is given. */
#include <gpuwhy/gpuwhy.h>
#include <mpi.h>

int main(int argc, char** argv) {
  int rank = 0;
  int size = 0;
  int sum = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (int i = 0; i <= rank; ++i) gpuwhy_region_end(gpuwhy_region_begin(argv[1]));
  gpuwhy_region_push("allreduce");
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  gpuwhy_region_pop();
  MPI_Finalize();
  return sum != size * (size - 1) / 2;
}
