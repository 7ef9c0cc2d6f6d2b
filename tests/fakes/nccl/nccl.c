/* A NCCL that moves no data, but finds, loads and calls a profiler plugin as release $FAKE_NCCL_RELEASE does,
   such as 22703 for 2.27.3. It prints which plugin it took. With $FAKE_NCCL_HANG, ncclGroupEnd never returns.
 */
#include "nccl.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kBroadcast, kReduce, kAllGather, kReduceScatter, kAllReduce, kSendRecv, kSend, kRecv };
enum {
  kGroupEvent = 1,
  kCollEvent = 2,
  kP2pEvent = 4,
  kGroupApiEvent = 256,
  kCollApiEvent = 512,
  kP2pApiEvent = 1024
};

struct Comm {
  uint64_t hash;
  int size, rank;
  uint64_t sequence[kRecv + 1];
  void* context;
};

/* Each version's descriptor, without the members for events that the stand-in never makes. */
#define DESCRIPTOR(Type, ...) \
  struct {                    \
    Type type;                \
    void* parent;             \
    int rank;                 \
    union {                   \
      __VA_ARGS__             \
    };                        \
  }
#define BUFFERS     \
  const void* send; \
  void* receive;    \
  size_t count;     \
  int root
#define ALGORITHM          \
  uint8_t channels, warps; \
  const char *algorithm, *protocol

typedef DESCRIPTOR(
    uint8_t,
    struct {
      const char* name;
      uint64_t hash, sequence;
      uint8_t function;
      BUFFERS;
      uint8_t datatype;
      uint32_t op;
      size_t traffic;
    } coll;
    struct {
      const char* name;
      uint64_t hash;
      uint8_t function;
      void* buffer;
      uint8_t datatype;
      size_t count;
      int peer;
    } p2p;) EventV1;
typedef DESCRIPTOR(
    uint8_t,
    struct {
      const char* name;
      uint64_t hash, sequence;
      const char* function;
      BUFFERS;
      const char* datatype;
      ALGORITHM;
    } coll;
    struct {
      const char* name;
      uint64_t hash;
      const char* function;
      void* buffer;
      const char* datatype;
      size_t count;
      int peer;
    } p2p;) EventV3;

typedef struct {
  uint64_t sequence;
  const char* function;
  BUFFERS;
  const char* datatype;
  ALGORITHM;
} Coll;
typedef struct {
  const char* function;
  void* buffer;
  const char* datatype;
  size_t count;
  int peer;
  uint8_t channels;
} P2p;
typedef struct {
  const char* function;
  size_t count;
  const char* datatype;
  int root;
  void* stream;
  bool captured;
} CollApi;
typedef DESCRIPTOR(uint8_t, Coll coll; P2p p2p;) EventV4;
typedef DESCRIPTOR(uint64_t, CollApi api; Coll coll; P2p p2p;) EventV5;

static struct {
  const char* name;
  int (*init)();
  int (*start)(void* context, void** handle, const void* event);
  int (*stop)(void* handle);
  int (*record)(void* handle, int state, void* arguments);
  int (*finalize)(void* context);
} * plugin;
static int version, mask;
static _Atomic int users;
static void* plugin_library;

static int release(void) {
  const char* text = getenv("FAKE_NCCL_RELEASE");
  return text != NULL ? atoi(text) : 22707;
}

static void* open_plugin(void) {
  const char* name = getenv("NCCL_PROFILER_PLUGIN");
  if (name == NULL || *name == '\0') return dlopen("libnccl-profiler.so", RTLD_NOW | RTLD_LOCAL);
  const bool as_given = release() != 22703 || strncmp(name, "lib", 3) == 0;
  void* library = as_given ? dlopen(name, RTLD_NOW | RTLD_LOCAL) : NULL;
  char longer[255];
  snprintf(longer, sizeof longer, "libnccl-profiler-%s.so", name);
  return library != NULL ? library : dlopen(longer, RTLD_NOW | RTLD_LOCAL);
}

static void load_plugin(void) {
  static const int kFirstRelease[] = {0, 22300, 22400, 22600, 22700, 22800, 22900, 23200};
  plugin_library = release() >= kFirstRelease[1] ? open_plugin() : NULL;
  for (version = 7; version > 0 && plugin_library != NULL; --version) {
    char symbol[32];
    snprintf(symbol, sizeof symbol, "ncclProfiler_v%d", version);
    if (release() >= kFirstRelease[version] && (plugin = dlsym(plugin_library, symbol)) != NULL) break;
  }
  printf("%s: plugin %s v%d\n", LIBRARY, plugin != NULL ? plugin->name : "none",
         plugin != NULL ? version : 0);
}

static ncclComm_t create(uint64_t hash, int size, int rank) {
  ncclComm_t comm = calloc(1, sizeof *comm);
  *comm = (struct Comm){hash, size, rank};
  if (users++ == 0) load_plugin();
  if (plugin == NULL) return comm;
  const int failed = version < 4 ? plugin->init(&comm->context, &mask)
                     : version == 4
                         ? plugin->init(&comm->context, &mask, "trainers", hash, 1, size, rank, NULL)
                         : plugin->init(&comm->context, hash, &mask, "trainers", 1, size, rank, NULL);
  /* Other events make the real one run extra work on its proxy thread or in its kernels. */
  if (failed || (mask & ~(kGroupEvent | kCollEvent | kP2pEvent | kCollApiEvent)) != 0) abort();
  return comm;
}

static void emit(ncclComm_t comm, const void* event) {
  void* handle = NULL;
  plugin->start(comm->context, &handle, event);
  if (handle != NULL || version < 3) plugin->stop(handle);
}

static void tell_plugin(ncclComm_t comm, int function, size_t count, ncclDataType_t type, int peer) {
  static const char* const kNames[] = {"Broadcast", "Reduce",   "AllGather", "ReduceScatter",
                                       "AllReduce", "SendRecv", "Send",      "Recv"};
  static const char* const kTypes[] = {"ncclInt8", "Unknown", [7] = "ncclFloat32", "ncclFloat64",
                                       "ncclBfloat16"};
  static const size_t kBytes[] = {1, 1, [7] = 4, 8, 2};
  const char* name = kNames[function];
  const bool is_p2p = function >= kSend;
  if (version >= 5) {
    emit(comm, &(EventV5){kGroupApiEvent});
    if (is_p2p) emit(comm, &(EventV5){kP2pApiEvent});
    if (!is_p2p) emit(comm, &(EventV5){kCollApiEvent, .api = {name, count, kTypes[type], peer}});
  }
  if (function == kAllGather || function == kBroadcast) {
    count *= kBytes[type];
    type = ncclInt8;
  }
  void* group = NULL;
  plugin->start(comm->context, &group, &(EventV5){kGroupEvent});
  if (group == NULL && version < 5) return;
  const uint64_t sequence = comm->sequence[function]++;
  const char* datatype = kTypes[type];
  const int rank = comm->rank;
  if (is_p2p && (mask & kP2pEvent) != 0) {
    const P2p p2p = {name, NULL, datatype, count, peer};
    if (version == 1)
      emit(comm,
           &(EventV1){kP2pEvent, group, rank, .p2p = {NULL, comm->hash, function, NULL, type, count, peer}});
    if (version == 2 || version == 3)
      emit(comm,
           &(EventV3){kP2pEvent, group, rank, .p2p = {NULL, comm->hash, name, NULL, datatype, count, peer}});
    if (version == 4) emit(comm, &(EventV4){kP2pEvent, group, rank, .p2p = p2p});
    if (version >= 5) emit(comm, &(EventV5){kP2pEvent, NULL, rank, .p2p = p2p});
  } else if (!is_p2p && (mask & kCollEvent) != 0 && !(version >= 6 && function == kBroadcast)) {
    const Coll coll = {sequence, name, NULL, NULL, count, peer, datatype};
    if (version == 1)
      emit(comm, &(EventV1){kCollEvent, group, rank,
                            .coll = {NULL, comm->hash, sequence, function, NULL, NULL, count, peer, type}});
    if (version == 2 || version == 3)
      emit(comm, &(EventV3){kCollEvent, group, rank,
                            .coll = {NULL, comm->hash, sequence, name, NULL, NULL, count, peer, datatype}});
    if (version == 4) emit(comm, &(EventV4){kCollEvent, group, rank, .coll = coll});
    if (version >= 5) emit(comm, &(EventV5){kCollEvent, NULL, rank, .coll = coll});
  }
  if (group != NULL) plugin->stop(group);
}

static ncclResult_t enqueue(ncclComm_t comm, int function, size_t count, ncclDataType_t type, int peer) {
  if (comm == NULL || peer < 0 || peer >= comm->size) return ncclInvalidArgument;
  if (plugin != NULL && mask != 0 && count != 0) tell_plugin(comm, function, count, type, peer);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* made, int size, ncclUniqueId id, int rank) {
  *made = create(1000 + id.internal[127], size, rank);
  return ncclSuccess;
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* made, void* config) {
  *made = create(comm->hash * 31 + color, comm->size / 2, key / 2);
  return config == NULL ? ncclSuccess : ncclInvalidArgument;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (plugin != NULL) plugin->finalize(comm->context);
  if (--users == 0 && plugin_library != NULL) {
    dlclose(plugin_library);
    plugin = NULL;
  }
  free(comm);
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* size) {
  *size = comm->size;
  return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  *rank = comm->rank;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
  while (getenv("FAKE_NCCL_HANG") != NULL) {
    puts("hanging");
    fflush(stdout);
    pause();
  }
  return ncclSuccess;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

ncclResult_t ncclAllReduce(const void* from, void* into, size_t count, ncclDataType_t type, int op,
                           ncclComm_t comm, void* stream) {
  return enqueue(comm, kAllReduce, count, type, 0);
}

ncclResult_t ncclReduce(const void* from, void* into, size_t count, ncclDataType_t type, int op, int root,
                        ncclComm_t comm, void* stream) {
  return enqueue(comm, kReduce, count, type, root);
}

ncclResult_t ncclReduceScatter(const void* from, void* into, size_t count, ncclDataType_t type, int op,
                               ncclComm_t comm, void* stream) {
  return enqueue(comm, kReduceScatter, count, type, 0);
}

ncclResult_t ncclAllGather(const void* from, void* into, size_t count, ncclDataType_t type, ncclComm_t comm,
                           void* stream) {
  return enqueue(comm, kAllGather, count, type, 0);
}

ncclResult_t ncclBroadcast(const void* from, void* into, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, void* stream) {
  return enqueue(comm, kBroadcast, count, type, root);
}

ncclResult_t ncclBcast(void* buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       void* stream) {
  return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      void* stream) {
  return enqueue(comm, kSend, count, type, peer);
}

ncclResult_t ncclRecv(void* into, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      void* stream) {
  return enqueue(comm, kRecv, count, type, peer);
}
