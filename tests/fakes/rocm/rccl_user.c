/* A library that is linked with RCCL, so that its calls pass through any that is preloaded. */
#include <stddef.h>

typedef struct {
  char internal[128];
} UniqueId;

int ncclCommInitRank(void** made, int size, UniqueId id, int rank);
int ncclCommSplit(void* parent, int color, int key, void** made, void* config);
int ncclAllReduce(const void* send, void* receive, size_t count, int type, int operation, void* comm,
                  void* stream);
int ncclAllToAll(const void* send, void* receive, size_t count, int type, void* comm, void* stream);
int ncclSend(const void* buffer, size_t count, int type, int peer, void* comm, void* stream);

enum { kHalf = 6, kDouble = 8 };

void communicate(int rank) {
  void* world = NULL;
  void* half = NULL;
  ncclCommInitRank(&world, 4, (UniqueId){"the same for all"}, rank);
  ncclCommSplit(world, 0, rank, &half, NULL);
  for (int step = 0; step < 3; ++step) ncclAllReduce(NULL, NULL, 1000, kHalf, 0, world, NULL);
  ncclAllToAll(NULL, NULL, 10, kDouble, half, NULL);
  ncclSend(NULL, 5, kDouble, 1 - rank, world, NULL);
}
