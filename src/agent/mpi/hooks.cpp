// Each function is hooked under both its names. Fortran's bindings, in all their forms and manglings, convert
// their arguments and call one of the two, and so do wrappers that stand in front of us.
#include "agent/mpi/function.h"

namespace gpuwhy::agent::mpi {

#define HOOK(symbol, function, skipped, ...)                                                                 \
  GPUWHY_HOOK(symbol)(GPUWHY_WORDS(__VA_ARGS__)) {                                                           \
    Word arguments[kMostArguments];                                                                          \
    fill(arguments __VA_OPT__(, ) __VA_ARGS__);                                                              \
    return pass_on(function, (function).profiling_name + (skipped), __builtin_return_address(0), arguments); \
  }

// Arguments with the names in kRoleNames are looked at.
#define MPI(name, shape, ...)                                            \
  constexpr Function k##name("PMPI_" #name, Shape::shape, #__VA_ARGS__); \
  HOOK(MPI_##name, k##name, 1, __VA_ARGS__)                              \
  HOOK(PMPI_##name, k##name, 0, __VA_ARGS__)

#define EXTENSION(name, shape, ...)                                       \
  constexpr Function k##name("PMPIX_" #name, Shape::shape, #__VA_ARGS__); \
  HOOK(MPIX_##name, k##name, 1, __VA_ARGS__)

// With its large-count form of MPI 4.
#define SIZED(name, shape, ...) MPI(name, shape, __VA_ARGS__) MPI(name##_c, shape, __VA_ARGS__)

#define SEND(blocking, immediate)                                     \
  SIZED(blocking, sends, buf, count, type, peer, tag, comm)           \
  SIZED(immediate, sends, buf, count, type, peer, tag, comm, request) \
  SIZED(blocking##_init, sends, buf, count, type, peer, tag, comm, made)

#define COLLECTIVE(blocking, immediate, shape, ...) \
  SIZED(blocking, shape, __VA_ARGS__)               \
  SIZED(immediate, shape, __VA_ARGS__, request)     \
  SIZED(blocking##_init, shape, __VA_ARGS__, info, made)

#define ONE_SIDED(plain, with_request, shape, ...) \
  SIZED(plain, shape, __VA_ARGS__, win) SIZED(with_request, shape, __VA_ARGS__, win, request)

namespace {

template <class... Words>
__attribute__((always_inline)) inline void fill(Word (&into)[kMostArguments], Words... words) {
  static_assert(sizeof...(words) <= kMostArguments);
  size_t index = 0;
  ((into[index++] = words), ...);
  while (index < kMostArguments) into[index++] = 0;
}

}  // namespace

// clang-format off
MPI(Init, initializes, argc, argv)
MPI(Init_thread, initializes, argc, argv, required, provided)
MPI(Finalize, finalizes)

SEND(Send, Isend)
SEND(Bsend, Ibsend)
SEND(Rsend, Irsend)
SEND(Ssend, Issend)
SIZED(Sendrecv, sends, buf, count, type, peer, tag, into, room, into_type, source, source_tag, comm, received)
SIZED(Isendrecv, sends, buf, count, type, peer, tag, into, room, into_type, source, source_tag, comm, request)
SIZED(Sendrecv_replace, sends, buf, count, type, peer, tag, source, source_tag, comm, received)
SIZED(Isendrecv_replace, sends, buf, count, type, peer, tag, source, source_tag, comm, request)
SIZED(Recv, receives, buf, count, type, peer, tag, comm, status)
SIZED(Irecv, posts_receive, buf, count, type, peer, tag, comm, request)
SIZED(Recv_init, posts_receive, buf, count, type, peer, tag, comm, made)
SIZED(Mrecv, receives_message, buf, count, type, message, received)
SIZED(Imrecv, receives_message, buf, count, type, message, request)
MPI(Psend_init, sends, buf, partitions, count, type, peer, tag, comm, info, made)
MPI(Precv_init, posts_receive, buf, partitions, count, type, peer, tag, comm, info, made)
MPI(Start, starts, requests)
MPI(Startall, starts, count, requests)

MPI(Probe, probes, source, tag, comm, status)
MPI(Iprobe, probes, source, tag, comm, flag, status)
MPI(Mprobe, probes, source, tag, comm, message, status)
MPI(Improbe, probes, source, tag, comm, flag, message, status)
MPI(Wait, waits, request, result)
MPI(Waitall, waits, length, array, results)
MPI(Waitany, waits, length, array, which, result)
MPI(Waitsome, waits, length, array, done, which, results)
MPI(Test, tests, requests, flag, result)
MPI(Testall, tests, length, array, flag, results)
MPI(Testany, tests, length, array, index, flag, result)
MPI(Testsome, tests_some, length, array, flag, which, results)
MPI(Request_get_status, tests, request, flag, result)
MPI(Parrived, tests, request, partition, flag)

MPI(Barrier, barrier, comm)
MPI(Ibarrier, barrier, comm, request)
MPI(Barrier_init, barrier, comm, info, made)
COLLECTIVE(Bcast, Ibcast, whole_buffer, buf, count, type, peer, comm)
COLLECTIVE(Reduce, Ireduce, whole_buffer, sbuf, rbuf, count, type, op, peer, comm)
COLLECTIVE(Allreduce, Iallreduce, whole_buffer, sbuf, rbuf, count, type, op, comm)
COLLECTIVE(Scan, Iscan, whole_buffer, sbuf, rbuf, count, type, op, comm)
COLLECTIVE(Exscan, Iexscan, whole_buffer, sbuf, rbuf, count, type, op, comm)
COLLECTIVE(Gather, Igather, gathers, sbuf, count, type, rbuf, rcount, rtype, peer, comm)
COLLECTIVE(Gatherv, Igatherv, gathers, sbuf, count, type, rbuf, rcounts, rplaces, rtype, peer, comm)
COLLECTIVE(Allgather, Iallgather, gathers, sbuf, count, type, rbuf, rcount, rtype, comm)
COLLECTIVE(Allgatherv, Iallgatherv, gathers, sbuf, count, type, rbuf, rcounts, rplaces, rtype, comm)
COLLECTIVE(Scatter, Iscatter, scatters, sbuf, count, type, rbuf, rcount, rtype, peer, comm)
COLLECTIVE(Scatterv, Iscatterv, scatters, sbuf, counts, places, type, rbuf, rcount, rtype, peer, comm)
COLLECTIVE(Reduce_scatter, Ireduce_scatter, reduce_scatters, sbuf, rbuf, counts, type, op, comm)
COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, reduce_scatters, sbuf, rbuf, count, type, op, comm)
COLLECTIVE(Alltoall, Ialltoall, all_to_all, sbuf, count, type, rbuf, rcount, rtype, comm)
COLLECTIVE(Alltoallv, Ialltoallv, all_to_all, sbuf, counts, places, type, rbuf, rcounts, rplaces, rtype, comm)
COLLECTIVE(Alltoallw, Ialltoallw, all_to_all, sbuf, counts, places, types, rbuf, rcounts, rplaces, rtypes, comm)
COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, gathers_from_neighbors,
           sbuf, count, type, rbuf, rcount, rtype, comm)
COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, gathers_from_neighbors,
           sbuf, count, type, rbuf, rcounts, rplaces, rtype, comm)
COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, all_to_neighbors, sbuf, count, type, rbuf, rcount, rtype, comm)
COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, all_to_neighbors,
           sbuf, counts, places, type, rbuf, rcounts, rplaces, rtype, comm)
COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, all_to_neighbors,
           sbuf, counts, places, types, rbuf, rcounts, rplaces, rtypes, comm)

// The target's count and type, since the origin's mean nothing with MPI_NO_OP.
ONE_SIDED(Put, Rput, sends, buf, length, buf_type, peer, place, count, type)
ONE_SIDED(Get, Rget, posts_receive, buf, length, buf_type, peer, place, count, type)
ONE_SIDED(Accumulate, Raccumulate, sends, buf, length, buf_type, peer, place, count, type, op)
ONE_SIDED(Get_accumulate, Rget_accumulate, sends,
          buf, length, buf_type, into, room, into_type, peer, place, count, type, op)
MPI(Fetch_and_op, sends, buf, into, type, peer, place, op, win)
MPI(Compare_and_swap, sends, buf, expected, into, type, peer, place, win)
MPI(Win_fence, waits, mode, win)
MPI(Win_start, waits, group, mode, win)
MPI(Win_complete, waits, win)
MPI(Win_post, waits, group, mode, win)
MPI(Win_wait, waits, win)
MPI(Win_test, tests, win, flag)
MPI(Win_lock, waits, lock, peer, mode, win)
MPI(Win_unlock, waits, peer, win)
MPI(Win_lock_all, waits, mode, win)
MPI(Win_unlock_all, waits, win)
MPI(Win_flush, waits, peer, win)
MPI(Win_flush_local, waits, peer, win)
MPI(Win_flush_all, waits, win)
MPI(Win_flush_local_all, waits, win)
SIZED(Win_create, makes_window, base, size, unit, info, comm, made)
SIZED(Win_allocate, makes_window, size, unit, info, comm, base, made)
SIZED(Win_allocate_shared, makes_window, size, unit, info, comm, base, made)
MPI(Win_create_dynamic, makes_window, info, comm, made)
MPI(Win_free, frees, freed)

MPI(Comm_dup, duplicates, comm, made)
MPI(Comm_dup_with_info, duplicates, comm, info, made)
MPI(Comm_idup, duplicates, comm, made, request)
MPI(Comm_idup_with_info, duplicates, comm, info, made, request)
MPI(Comm_create, derives, comm, group, made)
MPI(Comm_split, derives, comm, color, key, made)
MPI(Comm_split_type, derives, comm, kind, key, info, made)
MPI(Intercomm_merge, derives, comm, high, made)
MPI(Cart_create, derives, comm, dimensions, sizes, periods, reorder, made)
MPI(Cart_sub, derives, comm, remain, made)
MPI(Graph_create, derives, comm, nodes, degrees, edges, reorder, made)
MPI(Dist_graph_create, derives, comm, nodes, sources, degrees, targets, weights, info, reorder, made)
MPI(Dist_graph_create_adjacent, derives,
    comm, in, sources, source_weights, out, targets, target_weights, info, reorder, made)
MPI(Comm_create_group, assembles, comm, group, salt, made)
MPI(Comm_create_from_group, assembles, group, tag, info, handler, made)
MPI(Intercomm_create, assembles, local, leader, bridge, remote_leader, tag, made)
MPI(Intercomm_create_from_groups, assembles, local, leader, remote, remote_leader, tag, info, handler, made)
MPI(Comm_free, frees, freed)
MPI(Comm_disconnect, frees, freed)
MPI(Comm_set_name, renames, comm, text)
MPI(Type_free, frees_type, freed)
MPI(Request_free, frees_request, freed)
MPI(Comm_create_errhandler, makes_error_handler, function, handler)
MPI(Win_create_errhandler, makes_error_handler, function, handler)
MPI(Errhandler_create, makes_error_handler, function, handler)
// What MPICH's Fortran and C++ bindings call instead.
EXTENSION(Comm_create_errhandler_x, makes_error_handler, function, destructor, state, handler)
EXTENSION(Win_create_errhandler_x, makes_error_handler, function, destructor, state, handler)
// mpi4py calls this as it is imported, which lets us mend its weak references before it relies on one.
MPI(Comm_set_errhandler, passed, communicator, handler)
// clang-format on

}  // namespace gpuwhy::agent::mpi
