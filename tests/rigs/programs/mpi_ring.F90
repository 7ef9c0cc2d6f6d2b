! Two ranks, through mpif.h (BINDING 77), the mpi module (90) or mpi_f08 (2008).
program ring
#if BINDING == 2008
  use mpi_f08
#elif BINDING == 90
  use mpi
#endif
  implicit none
#if BINDING == 77
  include 'mpif.h'
#endif
#if BINDING == 2008
  type(MPI_Comm) :: reversed
  type(MPI_Request) :: requests(1)
#else
  integer :: reversed, requests(1)
#endif
  integer :: rank, error
  double precision :: sent(10), received(20)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, reversed, error)
  sent = rank + 1
  received = 0
  call MPI_Isend(sent, 10, MPI_DOUBLE_PRECISION, rank, 0, reversed, requests(1), error)
  call MPI_Recv(received, 20, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, 0, reversed, MPI_STATUS_IGNORE, error)
  call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE, error)
  call MPI_Allreduce(MPI_IN_PLACE, received, 5, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, sent, 3, MPI_DOUBLE_PRECISION, MPI_COMM_WORLD, error)
  call MPI_Barrier(reversed, error)
  if (rank == 0) print '(i0, 1x, i0)', nint(sum(received)), nint(sum(sent))
  call MPI_Finalize(error)
end program
