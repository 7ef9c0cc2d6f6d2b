#include "agent/mpi/library.h"

#include <dlfcn.h>

#include "agent/core/libraries.h"
#include "agent/core/notices.h"
#include "agent/core/settings.h"
#include "agent/interpose/objects.h"

namespace gpuwhy::agent::mpi {

Library library;

namespace {

constexpr Abi kOpenMpi{.handle_bytes = 8,
                       .in_place = 1,
                       .status_ignore = 0,
                       .source_offset = 0,
                       .proc_null = -2,
                       .root = -4,
                       .cartesian = 1,
                       .graph = 2};
constexpr Abi kMpich{.handle_bytes = 4,
                     .in_place = ~Word{0},
                     .status_ignore = 1,
                     .source_offset = 8,
                     .proc_null = -1,
                     .root = -3,
                     .cartesian = 2,
                     .graph = 1};

// Every real MPI has it, and neither wrappers nor the stubs of serial builds do.
constexpr const char* kLandmark = "PMPI_Group_translate_ranks";

const void* bound_landmark = nullptr;
uint32_t binding = 0;

// A program that names one of Open MPI's objects holds the copy that counts.
Handle open_mpi_object(const Object& object, const char* name) {
  void* global = find_symbol(RTLD_DEFAULT, name);
  return reinterpret_cast<uintptr_t>(global != nullptr ? global : object.find(name));
}

// A library that translates to another ABI, as those with MPI 5's standard one may, only depends on one with
// these marks.
bool defines(const Object& object, const char* mark) {
  return !object.file_name().starts_with("libmpi_abi") && object_at(object.find(mark)).index == object.index;
}

bool find_queries(const Object& object, Library& into) {
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(object.find(name));
    return function != nullptr;
  };
  return (find(into.type_size, "PMPI_Type_size_x") || find(into.type_size, "PMPI_Type_size_c")) &&
         find(into.initialized, "PMPI_Initialized") && find(into.comm_size, "PMPI_Comm_size") &&
         find(into.comm_rank, "PMPI_Comm_rank") && find(into.comm_test_inter, "PMPI_Comm_test_inter") &&
         find(into.comm_remote_size, "PMPI_Comm_remote_size") &&
         find(into.comm_get_name, "PMPI_Comm_get_name") && find(into.comm_group, "PMPI_Comm_group") &&
         find(into.comm_remote_group, "PMPI_Comm_remote_group") &&
         find(into.win_get_group, "PMPI_Win_get_group") && find(into.group_translate_ranks, kLandmark) &&
         find(into.group_free, "PMPI_Group_free") && find(into.topo_test, "PMPI_Topo_test") &&
         find(into.cartdim_get, "PMPI_Cartdim_get") && find(into.cart_shift, "PMPI_Cart_shift") &&
         find(into.graph_neighbors_count, "PMPI_Graph_neighbors_count") &&
         find(into.dist_graph_neighbors_count, "PMPI_Dist_graph_neighbors_count");
}

Library examine(const Object& object) {
  Library found{};
  if (defines(object, "ompi_mpi_comm_world")) {
    found = {kOpenMpi, open_mpi_object(object, "ompi_mpi_comm_world"),
             open_mpi_object(object, "ompi_mpi_comm_self"), open_mpi_object(object, "ompi_mpi_comm_null"),
             open_mpi_object(object, "ompi_request_null")};
  } else if (defines(object, "MPIR_Dup_fn")) {  // what MPI_DUP_FN stands for, and so a part of that ABI
    found = {kMpich, 0x44000000, 0x44000001, 0x04000000, 0x2c000000};
  }
  return found.is_known() && find_queries(object, found) ? found : Library{};
}

// Never holds the lock while it waits for the loader's.
void bind(const void* landmark, const Object& object) {
  keep_loaded(landmark);
  const Library found = examine(object);
  {
    const Locked locked(binding);
    if (wire::load(bound_landmark) != nullptr) return;
    library = found;
    wire::store(bound_landmark, landmark);
  }
  if (found.is_known()) return;
  notice(
      Text() << "MPI calls are timed, but have no bytes, peers or communicators, because "
             << object.file_name()
             << " has neither Open MPI's ABI nor MPICH's; build the program with one of those to get them");
}

}  // namespace

int64_t Library::bytes_of(Word status) const {
  if (!has_int_handles()) return *reinterpret_cast<const int64_t*>(status + 16);
  // The lowest bit of the high word says whether it was cancelled.
  const auto* words = reinterpret_cast<const uint32_t*>(status);
  return words[0] | int64_t{words[1] >> 1} << 32;
}

bool is_traced(const char* name, const void* caller, const void* next) {
  if ((settings().sources & wire::kMpi) == 0) return false;
  const void* landmark = object_at(next).find(kLandmark);
  // A preloaded wrapper need not be linked with the library that it wraps.
  if (landmark == nullptr && find_symbol(RTLD_NEXT, name) == next)
    landmark = find_symbol(RTLD_NEXT, kLandmark);
  if (landmark == nullptr) return false;

  const Object object = object_at(landmark);
  if (wire::load(bound_landmark) == nullptr) bind(landmark, object);
  // MPI-IO, for one, is built on MPI's own calls, and Open MPI may have it in a plugin.
  const Object calling = object_at(caller);
  if (calling.index == object.index || calling.file_name().starts_with("mca_")) return false;
  if (wire::load(bound_landmark) == landmark) return true;
  notice(Text() << "calls to " << object.path
                << " are not traced, because the process used another MPI library first");
  return false;
}

}  // namespace gpuwhy::agent::mpi
