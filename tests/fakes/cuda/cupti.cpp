// A stand-in for CUPTI, written from its headers' comments. STAND_IN_CUPTI_VERSION sets the version, and with
// it the records' sizes. With STAND_IN_REAL_CUPTI, that library names the callbacks and walks the buffers.
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "driver.h"

namespace {

using Callback = void (*)(void*, uint32_t, uint32_t, const void*);
using Requested = void (*)(uint8_t**, size_t*, size_t*);
using Completed = void (*)(void*, uint32_t, uint8_t*, size_t, size_t);

struct Buffer {
  uint8_t* data = nullptr;
  size_t size = 0;
  size_t used = 0;
  bool incomplete = false;
};

struct State {
  uint32_t version = 26;
  void* real = nullptr;
  pid_t pid = getpid();
  std::vector<std::string> names[3];  // by domain and id
  std::unordered_map<std::string, std::pair<uint32_t, uint32_t>> ids;
  std::atomic<Callback> callback = nullptr;
  std::atomic<bool> enabled[8][2048];
  std::atomic<bool> kinds[64];
  std::atomic<bool> system_thread_ids = false;
  bool driver_up = false;
  bool counters_configured = false;
  std::atomic<size_t> dropped = 0;

  std::mutex mutex;
  Requested requested = nullptr;
  Completed completed = nullptr;
  std::map<std::thread::id, Buffer> filling;
  std::list<Buffer> full;
};

// Never destroyed, as a timer may call in while the program exits.
State& state = *new State;
thread_local int64_t time_override = 0;

// Real CUPTI can hang or crash in a forked child.
void refuse_forked_child() {
  if (getpid() != state.pid) std::abort();
}

template <class... Arguments>
int call_real(const char* name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(state.real, name))(arguments...);
}

size_t size_of(uint32_t kind) {
  switch (kind) {
    case 1:
      return state.version >= 26 ? 96 : 88;
    case 2:
      return 88;
    case 10:
      return state.version >= 130200 ? 224 : state.version >= 130000 ? 216 : 208;
    case 17:
      return state.version >= 22 ? 56 : 40;
    case 22:
      return 96;
    default:
      return state.version >= 26 ? 104 : 64;
  }
}

class Record {
 public:
  explicit Record(uint32_t kind) : kind_(kind) { put(0, kind); }

  template <class Value>
  Record& put(size_t offset, Value value) {
    std::memcpy(bytes_ + offset, &value, sizeof value);
    return *this;
  }

  void submit(bool incomplete) const;

 private:
  uint32_t kind_;
  uint8_t bytes_[256] = {};
};

// Newest first, and from a thread of CUPTI's own.
void deliver(std::list<Buffer> buffers, Completed completed) {
  if (buffers.empty()) return;
  buffers.reverse();
  std::thread([&] {
    for (const Buffer& buffer : buffers) completed(nullptr, 0, buffer.data, buffer.size, buffer.used);
  }).join();
}

std::list<Buffer> take_full(bool forced) {
  std::list<Buffer> taken;
  for (auto buffer = state.full.begin(); buffer != state.full.end();) {
    const auto current = buffer++;
    if (forced || !current->incomplete) taken.splice(taken.end(), state.full, current);
  }
  return taken;
}

void Record::submit(bool incomplete) const {
  constexpr size_t kBuffersKeptBack = 8;
  if (!state.kinds[kind_]) return;
  std::unique_lock lock(state.mutex);
  Buffer& buffer = state.filling[std::this_thread::get_id()];
  if (buffer.size - buffer.used < size_of(kind_)) {
    if (buffer.data != nullptr) state.full.push_back(buffer);
    buffer = {};
    size_t most_records = 0;
    state.requested(&buffer.data, &buffer.size, &most_records);
    if (buffer.data == nullptr) {
      if (state.version < 27) std::abort();
      buffer = {};
      ++state.dropped;
      return;
    }
    if (reinterpret_cast<uintptr_t>(buffer.data) % 8 != 0) std::abort();
  }
  std::memcpy(buffer.data + buffer.used, bytes_, size_of(kind_));
  buffer.used += size_of(kind_);
  buffer.incomplete = buffer.incomplete || incomplete;
  if (state.full.size() < kBuffersKeptBack) return;
  std::list<Buffer> taken = take_full(false);
  const Completed completed = state.completed;
  lock.unlock();
  deliver(std::move(taken), completed);
}

void notify(uint32_t domain, uint32_t id, const void* details) {
  if (const Callback callback = state.callback; callback != nullptr && state.enabled[domain][id])
    callback(nullptr, domain, id, details);
}

void on_call(const stand_in::Call& call, bool exiting, int64_t ns) {
  const auto found = state.ids.find(*call.name);
  if (found == state.ids.end()) return;
  uint64_t shared = 0;
  const struct {
    uint32_t site;
    const char* function;
    const void* parameters;
    const int* status;
    const char* symbol;
    uint64_t context;
    uint32_t context_uid;
    uint64_t* shared;
    uint32_t correlation;
  } data{exiting,         call.name->c_str(),     call.parameters, exiting ? &call.status : nullptr,
         call.symbol,     (call.device + 1) << 8, call.device + 1, &shared,
         call.correlation};
  time_override = ns;
  notify(found->second.first, found->second.second, &data);
  time_override = 0;
}

Record copy_record(const replay::Event& event) {
  constexpr const char* kKinds[] = {"HtoD", "DtoH", "HtoA", "AtoH", "AtoA",
                                    "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"};
  const auto says = [&](const char* text) { return event.name.find(text) != std::string::npos; };
  const uint8_t kind =
      (std::find_if(std::begin(kKinds), std::end(kKinds), says) - std::begin(kKinds) + 1) % 11;
  const bool peer = says("PtoP");
  Record record(event.kind == "fill" ? 2 : peer ? 22 : 1);
  record.put(4, kind).put<uint8_t>(5, says("(Pageable") ? 1 : 3).put<uint8_t>(6, says("Pageable)") ? 1 : 3);
  return record.put(8, event.bytes)
      .put(32, event.device)
      .put<uint32_t>(40, event.stream)
      .put<uint32_t>(peer ? 60 : 44, event.correlation)
      .put(peer ? 80 : 72, event.graph);
}

// In the kinds that a script adds, `registers` says which overhead or counter it is.
void on_record(const replay::Event& event, int64_t origin) {
  const bool incomplete = event.end == stand_in::kNever;
  const bool timed = !incomplete && event.start != stand_in::kUnknownTime;
  const uint64_t start = timed ? origin + event.start : 0;
  const uint64_t end = timed ? origin + event.end : 0;
  if (event.kind == "kernel") {
    Record record(10);
    record.put<uint16_t>(6, event.registers)
        .put(16, start)
        .put(24, end)
        .put(40, event.device)
        .put<uint32_t>(48, event.stream);
    record.put(52, event.grid)
        .put(64, event.block)
        .put(76, event.shared_bytes / 2)
        .put(80, event.shared_bytes - event.shared_bytes / 2);
    record.put<uint32_t>(92, event.correlation)
        .put(104, event.name.c_str())
        .put(156, event.graph)
        .submit(incomplete);
  } else if (event.kind == "copy" || event.kind == "fill") {
    copy_record(event).put(16, start).put(24, end).submit(incomplete);
  } else if (event.kind == "overhead") {
    const uint32_t thread = state.system_thread_ids && state.version >= 22 ? gettid() : pthread_self();
    Record(17)
        .put(4, event.registers)
        .put<uint32_t>(8, 2)
        .put(16, thread)
        .put(24, start)
        .put(32, end)
        .submit(false);
  } else if (event.kind == "counter") {
    const uint32_t source = event.registers == 1 ? UINT32_MAX : event.device;
    const uint32_t destination = event.registers == 1 ? event.device : UINT32_MAX;
    Record(25)
        .put(4, event.registers)
        .put(8, event.bytes)
        .put(16, start)
        .put(24, end)
        .put(40, source)
        .put(44, destination)
        .submit(false);
  } else if (event.kind == "drop") {
    state.dropped += event.bytes;
  } else if (event.kind == "fatal") {
    const struct {
      int result;
      const char* message;
    } data{9, "failed"};
    notify(6, 1, &data);
    state.callback = nullptr;
    for (auto& kind : state.kinds) kind = false;
  }
}

void on_context_created() {
  state.driver_up = true;
  const uint64_t data[3] = {1 << 8};
  notify(3, 1, data);
}

void name_functions() {
  for (const uint32_t domain : {1, 2}) {
    std::vector<std::string>& names = state.names[domain];
    names = {"INVALID"};
    for (const char* name = nullptr;
         state.real != nullptr &&
         call_real("cuptiGetCallbackName", domain, static_cast<uint32_t>(names.size()), &name) == 0;) {
      names.emplace_back(name);
    }
    for (const std::string& name : stand_in::functions()) {
      if (name.starts_with("cuda") != (domain == 2) || state.ids.contains(name)) continue;
      const auto is_it = [&](const std::string& known) {
        return domain == 1 ? known == name
                           : known.starts_with(name + "_v") && known.size() <= name.size() + 7;
      };
      if (state.real == nullptr) names.push_back(domain == 1 ? name : name + "_v3020");
      const size_t id = std::find_if(names.begin(), names.end(), is_it) - names.begin();
      if (id < names.size()) state.ids[name] = {domain, id};
    }
  }
}

const bool kLoaded = [] {
  if (const char* version = std::getenv("STAND_IN_CUPTI_VERSION")) state.version = std::atoi(version);
  if (const char* path = std::getenv("STAND_IN_REAL_CUPTI")) {
    state.real = dlmopen(LM_ID_NEWLM, path, RTLD_NOW);
    if (state.real == nullptr || call_real("cuptiGetVersion", &state.version) != 0) std::abort();
  }
  name_functions();
  stand_in::attach({on_call, on_record, on_context_created});
  return true;
}();

}  // namespace

extern "C" {

int cuptiGetVersion(uint32_t* version) {
  return *version = state.version, 0;
}

int cuptiGetResultString(int result, const char** text) {
  *text = result == 2   ? "CUPTI_ERROR_INVALID_DEVICE"
          : result == 9 ? "CUPTI_ERROR_HARDWARE"
                        : "CUPTI_ERROR_UNKNOWN";
  return 0;
}

int cuptiGetTimestamp(uint64_t* stamp) {
  *stamp = time_override != 0 ? time_override : replay::now_ns(CLOCK_REALTIME);
  return 0;
}

int cuptiGetCallbackName(uint32_t domain, uint32_t id, const char** name) {
  const bool known = domain < 3 && id < state.names[domain].size();
  *name = known ? state.names[domain][id].c_str() : nullptr;
  return known ? 0 : 1;
}

int cuptiGetDeviceId(uint64_t context, uint32_t* device) {
  return *device = (context >> 8) - 1, 0;
}

int cuptiSubscribe(void** subscriber, Callback callback, void* /*data*/) {
  if (std::getenv("STAND_IN_RIVAL") != nullptr || state.callback != nullptr) return 39;
  state.callback = callback;
  *subscriber = &state;
  return 0;
}

struct SubscriberParameters {
  size_t size;
  const char* name;
  char* old_name;
  size_t old_name_size;
};

int cuptiSubscribe_v2(void** subscriber, Callback callback, void* data, SubscriberParameters* parameters) {
  const int result = cuptiSubscribe(subscriber, callback, data);
  if (const char* rival = std::getenv("STAND_IN_RIVAL"))
    std::strncpy(parameters->old_name, rival, parameters->old_name_size);
  return result;
}

int cuptiUnsubscribe(void* /*subscriber*/) {
  state.callback = nullptr;
  for (auto& domain : state.enabled) std::fill(std::begin(domain), std::end(domain), false);
  return 0;
}

int cuptiEnableCallback(uint32_t enable, void* /*subscriber*/, uint32_t domain, uint32_t id) {
  if (domain == 6 && state.version < 20) return 1;
  state.enabled[domain][id] = enable != 0;
  return 0;
}

int cuptiSetThreadIdType(uint32_t type) {
  return state.system_thread_ids = type == 1, 0;
}

int cuptiActivityRegisterCallbacks(Requested requested, Completed completed) {
  const std::lock_guard lock(state.mutex);
  state.requested = requested;
  state.completed = completed;
  return 0;
}

// Records that are still held would be read by the new clock.
int cuptiActivityRegisterTimestampCallback(uint64_t (* /*clock*/)()) {
  if (state.kinds[1]) std::abort();
  return 0;
}

int cuptiActivityEnable(uint32_t kind) {
  // Kind 3 serialises kernels.
  if (kind == 3) std::abort();
  if (std::getenv("STAND_IN_NEW_GPU") != nullptr) return 2;
  if (state.requested == nullptr || (kind == 25 && !state.counters_configured)) return 7;
  return state.kinds[kind] = true, 0;
}

int cuptiActivityDisable(uint32_t kind) {
  return state.kinds[kind] = false, 0;
}

int cuptiActivityConfigureUnifiedMemoryCounter(void* /*counters*/, uint32_t /*count*/) {
  state.counters_configured = state.driver_up;
  return state.driver_up ? 0 : 15;
}

int cuptiActivityFlushAll(uint32_t forced) {
  refuse_forked_child();
  if (state.version == 130000 && forced == 0) std::abort();
  static std::mutex& one_at_a_time = *new std::mutex;
  const std::lock_guard flushing(one_at_a_time);
  std::unique_lock lock(state.mutex);
  for (auto& [thread, buffer] : state.filling) {
    if (buffer.data == nullptr || (buffer.incomplete && forced == 0)) continue;
    state.full.push_back(buffer);
    buffer = {};
  }
  std::list<Buffer> taken = take_full(forced != 0);
  const Completed completed = state.completed;
  lock.unlock();
  deliver(std::move(taken), completed);
  return 0;
}

int cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, uint8_t** record) {
  if (state.real != nullptr) return call_real("cuptiActivityGetNextRecord", buffer, used, record);
  *record = *record == nullptr ? buffer : *record + size_of(**record);
  return *record < buffer + used ? 0 : 12;
}

int cuptiActivityGetNumDroppedRecords(void* /*context*/, uint32_t /*stream*/, size_t* dropped) {
  return *dropped = state.dropped.exchange(0), 0;
}
}
