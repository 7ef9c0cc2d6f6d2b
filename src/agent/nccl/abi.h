// NCCL's profiler plugin interface, as far as we read it. Its source has it in src/include/plugin/profiler/.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuwhy::agent::nccl {

enum EventType : int { kGroup = 1, kColl = 1 << 1, kP2p = 1 << 2, kCollApi = 1 << 9 };

template <class Type, class CollType, class P2pType>
struct Event {
  Type type;
  void* parent;
  int rank;
  union {
    CollType coll;
    P2pType p2p;
  };
};

// Up to version 3, each event names its communicator. Version 1 has numbers where the others have names.
template <class Name>
struct OldColl {
  const char* communicator_name;
  uint64_t communicator_hash;
  uint64_t sequence;
  Name function;
  const void* send_buffer;
  void* receive_buffer;
  size_t count;
  int root;
  Name datatype;
};

template <class Name>
struct OldP2p {
  const char* communicator_name;
  uint64_t communicator_hash;
  Name function;
  void* buffer;
  Name datatype;
  size_t count;
  int peer;
};

struct Coll {
  uint64_t sequence;
  const char* function;
  const void* send_buffer;
  void* receive_buffer;
  size_t count;
  int root;
  const char* datatype;
};

struct CollApi {
  const char* function;
  size_t count;
  const char* datatype;
  int root;
  void* stream;
  bool graph_captured;
};

struct P2p {
  const char* function;
  void* buffer;
  const char* datatype;
  size_t count;
  int peer;
};

using EventV1 = Event<uint8_t, OldColl<uint8_t>, OldP2p<uint8_t>>;          // NCCL 2.23
using EventV2 = Event<uint8_t, OldColl<const char*>, OldP2p<const char*>>;  // 2.24; also version 3, of 2.26
using EventV4 = Event<uint8_t, Coll, P2p>;                                  // 2.27
using EventV5 = Event<uint64_t, CollApi, P2p>;                              // 2.28; also version 6, of 2.29

using InitV1 = int(void** context, int* mask);
using InitV4 = int(void** context, int* mask, const char* name, uint64_t hash, int nodes, int size, int rank,
                   void* log);
using InitV5 = int(void** context, uint64_t hash, int* mask, const char* name, int nodes, int size, int rank,
                   void* log);

template <class Init, class Event>
struct Profiler {
  const char* name;
  Init* init;
  int (*start_event)(void* context, void** handle, const Event* event);
  int (*stop_event)(void* handle);
  int (*record_event_state)(void* handle, int state, void* arguments);
  int (*finalize)(void* context);
};

}  // namespace gpuwhy::agent::nccl
