/* One of four ranks, as a module that a host loads. */
#include <stdio.h>
#include <stdlib.h>

#include "nccl.h"

__attribute__((weak)) int ncclAlltoAll(void);

void run(void) {
  const char* given = getenv("RANK");
  const int rank = given != NULL ? atoi(given) : 0;
  ncclUniqueId id = {{0}};
  id.internal[127] = 42;
  ncclComm_t all = NULL;
  ncclComm_t half = NULL;
  int status = ncclCommInitRank(&all, 4, id, rank);
  status |= ncclAllReduce(NULL, NULL, 1000, ncclFloat32, 0, all, NULL);
  status |= ncclAllReduce(NULL, NULL, 3000000000, ncclBfloat16, 0, all, NULL);
  status |= ncclAllGather(NULL, NULL, 10, ncclFloat64, all, NULL);
  status |= ncclReduceScatter(NULL, NULL, 7, ncclUint8, 0, all, NULL);
  status |= ncclReduce(NULL, NULL, 5, ncclFloat32, 0, 3, all, NULL);
  status |= ncclBroadcast(NULL, NULL, 6, ncclFloat32, 2, all, NULL);
  status |= ncclSend(NULL, 8, ncclFloat64, (rank + 1) % 4, all, NULL);
  status |= ncclRecv(NULL, 9, ncclInt8, (rank + 3) % 4, all, NULL);
  status |= ncclGroupEnd();
  status |= ncclCommSplit(all, rank % 2, rank, &half, NULL);
  status |= ncclAllReduce(NULL, NULL, 1, ncclFloat32, 0, half, NULL);
  status |= ncclBcast(NULL, 2, ncclFloat32, 1, half, NULL);
  const int refused = ncclSend(NULL, 1, ncclInt8, 99, all, NULL);
  status |= ncclCommDestroy(half);
  status |= ncclCommDestroy(all);
  printf("status %d, refused %d, all-to-all %d\n", status, refused, ncclAlltoAll != NULL);
}
