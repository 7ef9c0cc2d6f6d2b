#include "runtimes.h"

#include <dlfcn.h>
#include <stdio.h>

#include "../fakes/directives/runtimes.h"
#include "../fakes/nccl/nccl.h"
#include "mpi.h"

static int unseen; /* a communicator that the agent first meets on many threads */
static void (*gcc_parallel)(int flags, void (*body)(void*), size_t maps, void*, void*, void*, ...);
static void (*create_section)(const char* name, uint32_t* id);
static void (*start_section)(uint32_t id);
static void (*destroy_section)(uint32_t id);

static void no_driver(const char* what) {
  (void)what;
}

static void* need(void* library, const char* name) {
  void* function = dlsym(library, name);
  if (function == NULL) abort();
  return function;
}

void open_runtime(const char* name) {
  if (strcmp(name, "mpi") == 0) {
    int provided = 0;
    MPI_Init_thread(NULL, NULL, 3, &provided);
    MPI_Comm_get_parent(&unseen);
  } else if (strcmp(name, "nccl") == 0) {
    ncclComm_t keeps_the_plugin = NULL;
    ncclCommInitRank(&keeps_the_plugin, 4, (ncclUniqueId){{0}}, 0);
  } else if (strcmp(name, "directives") == 0) {
    omp_start(no_driver);
    acc_start(no_driver);
    kokkos_initialize(no_driver, "Cuda");
    create_section = need(RTLD_DEFAULT, "kokkosp_create_profile_section");
    start_section = need(RTLD_DEFAULT, "kokkosp_start_profile_section");
    destroy_section = need(RTLD_DEFAULT, "kokkosp_destroy_profile_section");
  } else if (strcmp(name, "libgomp") == 0) {
    gcc_parallel = need(dlopen("libgomp.so.1", RTLD_NOW), "GOACC_parallel_keyed");
    libgomp_round(0); /* its locks are invisible to the sanitizer, so it starts alone */
  }
}

static void ignore_error(int* comm, int* code, ...) {
  (void)comm, (void)code;
}

void mpi_round(long round) {
  const int peer = (int)(round % 64);
  int value = 0, own = 0, part = 0, request = 0, message = 0, found = 0, handler = 0;
  MPI_Status status;
  MPI_Send(&value, 1, MPI_INT, peer, 0, unseen);
  MPI_Send(&value, 1, MPI_INT, peer, 0, MPI_COMM_WORLD);
  MPI_Comm_create_errhandler(ignore_error, &handler);
  MPI_Comm_create_from_group(1, "own", 0, handler, &own);
  MPI_Comm_split(own, 0, 0, &part);
  MPI_Allreduce(&value, &found, 1, MPI_INT, MPI_SUM, part);
  MPI_Send_init(&value, 1, MPI_INT, peer, 0, part, &request);
  MPI_Start(&request);
  MPI_Request_free(&request);
  for (int i = 0; i < 3; ++i) MPI_Iprobe(peer, 0, unseen, &found, &status);
  MPI_Mprobe(peer, 0, unseen, &message, &status);
  MPI_Mrecv(&value, 1, MPI_INT, &message, &status);
  MPI_Comm_free(&part);
  MPI_Comm_free(&own);
}

void nccl_round(long round) {
  ncclComm_t all = NULL;
  ncclComm_t half = NULL;
  ncclCommInitRank(&all, 4, (ncclUniqueId){{0}}, (int)(round % 4));
  ncclCommSplit(all, 0, 0, &half, NULL);
  ncclAllReduce(NULL, NULL, 1000, ncclFloat32, 0, all, NULL);
  ncclSend(NULL, 8, ncclFloat64, 1, half, NULL);
  ncclGroupEnd();
  ncclCommDestroy(half);
  ncclCommDestroy(all);
}

/* Threads race to name the same new constructs. */
void directives_round(long round) {
  static char kernels[500];
  const int place = (int)(round / 4 % sizeof kernels);
  char text[64];
  snprintf(text, sizeof text, ";solver.c;solve;%d;1;;", 1 + place);
  const struct {
    int32_t flags[4];
    const char* text;
  } location = {{0}, text};
  omp_enter_data(4096);
  __tgt_target_kernel(&location, 0, 1, 1, &kernels[place], NULL);
  omp_target(1);
  omp_exit_data(1024);

  acc_compute(1 + place, 0, 4096);
  acc_update_self(1 + place, 1024);

  uint32_t section = 0;
  create_section("section", &section);
  start_section(section);
  kokkos_view("x", 4096);
  kokkos_deep_copy("x", "x_mirror", 1, 4096);
  kokkos_parallel_for(text);
  destroy_section(section);
}

static void do_nothing(void* unused) {
  (void)unused;
}

/* The real one, on the host: it tells no lines, so the agent searches the stack. */
void libgomp_round(long round) {
  enum { kNoFlags = -1 };
  gcc_parallel(kNoFlags, do_nothing, 0, NULL, NULL, NULL, 0);
  if (round != 0) gcc_parallel(kNoFlags, do_nothing, 0, NULL, NULL, NULL, 0);
}
