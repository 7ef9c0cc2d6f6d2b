/* An MPI for one rank, whose ABI is neither Open MPI's nor MPICH's. It aborts if it is asked anything. With
   PROGRAM, this is a program that uses it. */
#include <stdio.h>
#include <stdlib.h>

typedef struct Opaque* Handle;

int MPI_Init(int* argc, char*** argv);
int MPI_Recv(int* into, int count, Handle type, int source, int tag, Handle comm, void* status);

#ifdef PROGRAM

int main(int argc, char** argv) {
  int arrived = 0;
  MPI_Init(&argc, &argv);
  const int status = MPI_Recv(&arrived, 1, (Handle)0x209, 2, 3, (Handle)0x101, NULL);
  printf("%d %d\n", status, arrived);
  return 0;
}

#else

int MPI_Init(int* argc, char*** argv) {
  return argc == NULL || argv == NULL;
}

int MPI_Recv(int* into, int count, Handle type, int source, int tag, Handle comm, void* status) {
  *into = 100 * count + 10 * source + tag;
  return type != (Handle)0x209 || comm != (Handle)0x101 || status != NULL;
}

#ifndef SERIAL_STUB
int PMPI_Group_translate_ranks(void) {
  abort();
}

int PMPI_Type_size_x(void) {
  abort();
}
#endif

#endif
