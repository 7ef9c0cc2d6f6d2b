/* A stand-in for RCCL, which moves nothing. As in RCCL, an all-to-all is made of public sends and receives.
 */
#include <pthread.h>
#include <stdlib.h>

#include "tables.h"

typedef struct {
  int size, rank;
} Comm;
typedef struct {
  char internal[128];
} UniqueId;
typedef struct {
  Comm** made;
  int size;
  UniqueId id;
  int rank;
} InitRank;
typedef struct {
  Comm* parent;
  int color, key;
  Comm** made;
  void* config;
} Split;
typedef struct {
  const void *send, *receive;
  size_t count;
  int type, operation_or_root;
  Comm* comm;
  void* stream;
} Collective;
typedef struct {
  const void* buffer;
  size_t count;
  int type, peer;
  Comm* comm;
  void* stream;
} Transfer;

static ApiTable table = {untraced_call};

static void start(void) {
  register_table("rccl", &table);
}

static int call(const char* name, const void* arguments, size_t bytes, uint64_t (*body)(const void*)) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start);
  return (int)table.call(name, arguments, bytes, body, arguments);
}

#define CALL(Arguments, body, ...) call(__func__, &(Arguments){__VA_ARGS__}, sizeof(Arguments), body)

static uint64_t succeed(const void* arguments) {
  (void)arguments;
  return 0;
}

static uint64_t make(Comm** made, int size, int rank) {
  *made = malloc(sizeof(Comm));
  **made = (Comm){size, rank};
  return 0;
}

static uint64_t init_rank(const void* data) {
  const InitRank* arguments = data;
  return make(arguments->made, arguments->size, arguments->rank);
}

/* Into halves. */
static uint64_t split(const void* data) {
  const Split* arguments = data;
  return make(arguments->made, arguments->parent->size / 2, arguments->key);
}

int ncclCommInitRank(Comm** made, int size, UniqueId id, int rank) {
  return CALL(InitRank, init_rank, made, size, id, rank);
}

int ncclCommSplit(Comm* parent, int color, int key, Comm** made, void* config) {
  return CALL(Split, split, parent, color, key, made, config);
}

int ncclCommCount(const Comm* comm, int* size) {
  *size = comm->size;
  return 0;
}

int ncclCommUserRank(const Comm* comm, int* rank) {
  *rank = comm->rank;
  return 0;
}

int ncclAllReduce(const void* send, void* receive, size_t count, int type, int operation, Comm* comm,
                  void* stream) {
  return CALL(Collective, succeed, send, receive, count, type, operation, comm, stream);
}

int ncclSend(const void* buffer, size_t count, int type, int peer, Comm* comm, void* stream) {
  return CALL(Transfer, succeed, buffer, count, type, peer, comm, stream);
}

int ncclRecv(void* buffer, size_t count, int type, int peer, Comm* comm, void* stream) {
  return CALL(Transfer, succeed, buffer, count, type, peer, comm, stream);
}

static uint64_t all_to_all(const void* data) {
  const Collective* arguments = data;
  for (int peer = 0; peer < arguments->comm->size; ++peer) {
    ncclSend(NULL, arguments->count, arguments->type, peer, arguments->comm, NULL);
    ncclRecv(NULL, arguments->count, arguments->type, peer, arguments->comm, NULL);
  }
  return 0;
}

int ncclAllToAll(const void* send, void* receive, size_t count, int type, Comm* comm, void* stream) {
  return CALL(Collective, all_to_all, send, receive, count, type, 0, comm, stream);
}
