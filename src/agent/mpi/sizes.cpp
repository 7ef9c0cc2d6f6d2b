#include "agent/mpi/sizes.h"

namespace gpuwhy::agent::mpi {
namespace {

// With a count of 0, MPI need not have looked at the type.
int64_t bytes_of(const Call& call, int64_t count, Handle type) {
  int64_t size = 0;
  int64_t bytes = 0;
  if (count > 0 && !call.was_freed(type)) library.type_size(type, &size);
  return __builtin_mul_overflow(count, size, &bytes) ? 0 : bytes;
}

// What a call sends or what it receives, as a block for each rank. Counts and types are one for all, or
// arrays.
class Blocks {
 public:
  static Blocks sent(const Call& call) { return {call, kCount, kCounts, kType, kTypes}; }
  static Blocks received(const Call& call) {
    return {call, kReceiveCount, kReceiveCounts, kReceiveType, kReceiveTypes};
  }

  int64_t bytes(int index) const {
    const int64_t count = count_of(index);
    if (count <= 0) return 0;
    return bytes_of(call_, count,
                    call_.has(type_) ? call_.handle(type_) : library.handle_at(call_[types_], index));
  }

  int64_t total(int blocks) const {
    if (call_.has(count_)) return blocks > 0 ? bytes(0) * blocks : 0;
    const bool one_type = call_.has(type_);
    int64_t sum = 0;
    for (int index = 0; index < blocks; ++index) sum += one_type ? count_of(index) : bytes(index);
    return one_type ? bytes_of(call_, sum, call_.handle(type_)) : sum;
  }

 private:
  Blocks(const Call& call, Role count, Role counts, Role type, Role types)
      : call_(call), count_(count), counts_(counts), type_(type), types_(types) {}

  int64_t count_of(int index) const {
    const bool large = call_.function.large;
    if (call_.has(count_)) return large ? static_cast<int64_t>(call_[count_]) : call_.integer(count_);
    const Word array = call_[counts_];
    return large ? reinterpret_cast<const int64_t*>(array)[index]
                 : reinterpret_cast<const int*>(array)[index];
  }

  const Call& call_;
  Role count_, counts_, type_, types_;
};

int64_t bytes_to_neighbors(const Call& call, const Communicator& communicator) {
  const Handle handle = call.handle(kComm);
  const Blocks sent = Blocks::sent(call);
  const bool one_block = call.function.shape == Shape::gathers_from_neighbors;
  int topology = -1;
  int neighbors = 0;
  library.topo_test(handle, &topology);
  if (topology < 0) return 0;
  if (topology == library.abi.cartesian) {
    int dimensions = 0;
    int64_t sum = 0;
    library.cartdim_get(handle, &dimensions);
    for (int dimension = 0; dimension < dimensions; ++dimension) {
      int sides[2] = {-1, -1};
      library.cart_shift(handle, dimension, 1, &sides[0], &sides[1]);
      // At the edge of a grid there is nobody to send to.
      for (int side = 0; side < 2; ++side) {
        if (sides[side] < 0) continue;
        if (one_block) return sent.bytes(0);
        sum += sent.bytes(2 * dimension + side);
      }
    }
    return sum;
  }
  if (topology == library.abi.graph) {
    library.graph_neighbors_count(handle, communicator.rank, &neighbors);
  } else {
    int sources = 0;
    int weighted = 0;
    library.dist_graph_neighbors_count(handle, &sources, &neighbors, &weighted);
  }
  return sent.total(one_block ? std::min(neighbors, 1) : neighbors);
}

}  // namespace

int64_t message_bytes(const Call& call) {
  if (call.integer(kPeer) == library.abi.proc_null) return 0;
  if (call.has(kPartitions)) {
    return bytes_of(call, call.integer(kPartitions) * static_cast<int64_t>(call[kCount]), call.handle(kType));
  }
  return call.has(kCount) ? Blocks::sent(call).bytes(0) : bytes_of(call, 1, call.handle(kType));
}

int64_t collective_bytes(const Call& call, const Communicator& communicator) {
  const Shape shape = call.function.shape;
  // On the root's side of an intercommunicator, nobody has a block of its own.
  if (call.has(kPeer) && call.integer(kPeer) < 0) {
    if (call.integer(kPeer) != library.abi.root || shape != Shape::whole_buffer) return 0;
  }
  const Blocks sent = Blocks::sent(call);
  const Blocks received = Blocks::received(call);
  const auto in_place = [&](Role buffer) { return call[buffer] == library.abi.in_place; };
  // MPICH accepts MPI_IN_PLACE with a count of 0 from any rank, and only the root has the other arguments.
  if (call.has(kPeer) && call.integer(kPeer) != communicator.rank) {
    if (shape == Shape::gathers && in_place(kSendBuffer)) return 0;
    if (shape == Shape::scatters && in_place(kReceiveBuffer)) return 0;
  }
  switch (shape) {
    case Shape::whole_buffer:
    case Shape::reduce_scatters:
      return sent.bytes(communicator.rank);
    case Shape::gathers:
      return (in_place(kSendBuffer) ? received : sent).bytes(communicator.rank);
    case Shape::scatters:
      return (in_place(kReceiveBuffer) ? sent : received).bytes(communicator.rank);
    case Shape::all_to_all:
      return (in_place(kSendBuffer) ? received : sent).total(communicator.peer_count());
    case Shape::gathers_from_neighbors:
    case Shape::all_to_neighbors:
      return bytes_to_neighbors(call, communicator);
    default:
      return 0;
  }
}

}  // namespace gpuwhy::agent::mpi
