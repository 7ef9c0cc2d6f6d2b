#include "agent/cuda/calls.h"

#include "agent/core/id_map.h"
#include "agent/core/settings.h"
#include "agent/cuda/activity.h"
#include "agent/cuda/cupti.h"
#include "agent/cuda/devices.h"
#include "agent/gpu/runtime.h"

namespace gpuwhy::agent::cuda {
namespace {

using wire::CallKind;

enum class Effect : uint8_t {
  none,
  launches_kernel,
  launches_graph,
  settles_stream,
  settles_device,
  begins_capture,
  ends_capture,
  unloads_code,
  resets_device
};

struct Function {
  char name[64];
  Parameters parameters;
  CallKind kind;
  Effect effect;
  bool returns_status;
  bool per_thread;      // its null stream is the thread's own
  bool on_null_stream;  // a copy or fill that takes no stream
};

constexpr uint32_t kMostIds = 1536;
Function functions[2][kMostIds];
uint32_t last_launch = 0;
IdMap<12> launched_names;
uint64_t unloads = 0;

Function& function_for(Domain domain, uint32_t id) {
  return functions[domain == kDriverApi ? 0 : 1][id];
}

bool has(std::string_view name, std::initializer_list<std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(),
                     [&](std::string_view part) { return name.find(part) != std::string_view::npos; });
}

// "__cudaLaunchKernel_ptsz_v13000" is cudaLaunchKernel to its user. The driver's "_v2" stays, as in NVIDIA's
// tools.
std::string_view plain_name(std::string_view name) {
  constexpr size_t kShortestVersion = sizeof "_v3020" - 1;
  if (const size_t at = name.rfind("_v");
      at != std::string_view::npos && name.size() - at >= kShortestVersion &&
      name.find_first_not_of("0123456789", at + 2) == std::string_view::npos) {
    name.remove_suffix(name.size() - at);
  }
  if (name.ends_with("_ptsz") || name.ends_with("_ptds")) name.remove_suffix(5);
  if (name == "__cudaLaunchKernel") name.remove_prefix(2);
  return name;
}

CallKind kind_of(std::string_view name) {
  if (has(name, {"Node"})) return CallKind::other;
  // Freeing device memory waits for the whole device.
  if (has(name, {"Synchronize"}) || name == "cudaFree" || name == "cuMemFree_v2") return CallKind::wait;
  if (has(name, {"Memcpy"})) return has(name, {"Async"}) ? CallKind::launch : CallKind::wait;
  if (has(name, {"Launch", "Memset", "MemPrefetch"})) return CallKind::launch;
  if (has(name, {"ModuleLoad", "LibraryLoad", "LinkComplete", "GraphInstantiate"})) return CallKind::compile;
  return has(name, {"Malloc", "MemAlloc", "HostAlloc", "MemCreate"}) ? CallKind::allocate : CallKind::other;
}

// Only the driver's: the runtime calls the driver, whose parameters are the same in all versions.
Effect effect_of(std::string_view name) {
  if (name == "cuLaunchKernel" || name == "cuLaunchKernelEx" || name == "cuLaunchCooperativeKernel")
    return Effect::launches_kernel;
  if (name == "cuGraphLaunch") return Effect::launches_graph;
  if (name == "cuStreamSynchronize") return Effect::settles_stream;
  if (name == "cuCtxSynchronize" || name == "cudaDeviceSynchronize") return Effect::settles_device;
  if (name.starts_with("cuStreamBeginCapture")) return Effect::begins_capture;
  if (name.starts_with("cuStreamEndCapture")) return Effect::ends_capture;
  if (has(name, {"cuModuleUnload", "cuLibraryUnload", "cuCtxDestroy", "cuDevicePrimaryCtxReset"}))
    return Effect::unloads_code;
  return name == "cudaDeviceReset" ? Effect::resets_device : Effect::none;
}

// Whatever can launch, block or take long. Queries, which frameworks make by the million, are left out.
bool explains_time(const Function& function) {
  return function.kind != CallKind::other || function.effect != Effect::none ||
         (!has(function.name, {"Node"}) &&
          has(function.name, {"Free", "HostRegister", "MemMap", "MemUnmap", "MemRelease", "CtxCreate",
                              "PrimaryCtxRetain", "BeginCapture", "EndCapture"}));
}

void describe_function(std::string_view full_name, Function& function) {
  const std::string_view name = plain_name(full_name);
  copy_text(function.name, name);
  function.kind = kind_of(name);
  function.effect = effect_of(name);
  function.returns_status = !name.starts_with("__") && !has(name, {"cudaGetError", "CreateChannelDesc"});
  function.per_thread = has(full_name, {"_ptsz", "_ptds"});
  function.on_null_stream = function.kind != CallKind::other &&
                            (name.starts_with("cuMemcpy") || name.starts_with("cuMemset")) &&
                            !has(name, {"Async"});
  for (const Parameters& parameters : kParameters) {
    if (name == parameters.name) function.parameters = parameters;
  }
}

uint64_t word_at(const char* bytes, size_t offset) {
  uint64_t word = 0;
  if (bytes != nullptr) memcpy(&word, bytes + offset, sizeof word);
  return word;
}

uint32_t stream_of(const Function& function, const char* given, uint16_t device, const Thread& thread) {
  const Parameters& parameters = function.parameters;
  if (parameters.stream == 0 && !function.on_null_stream) return 0;
  if (parameters.stream_in_configuration) given = reinterpret_cast<const char*>(word_at(given, 0));
  uint64_t handle = parameters.stream != 0 ? word_at(given, parameters.stream - 1) : 0;
  if (handle == 0) handle = function.per_thread ? kPerThreadStream : kLegacyStream;
  return gpu::stream_key(handle == kPerThreadStream ? uint64_t{thread.id} << 2 | handle : handle, device);
}

// By address alone, which is quick however long the name. Another can come to stand there only after an
// unload.
wire::NameId name_of_launched(Thread& thread, const CallbackData& data) {
  if (data.context == nullptr || data.symbol_name == nullptr) return intern_essential(thread, "(a kernel)");
  const uint64_t key = reinterpret_cast<uintptr_t>(data.symbol_name) ^ wire::load(unloads) << 48;
  if (const wire::NameId known = launched_names.find(key)) return known;
  const wire::NameId name = gpu::intern_kernel(thread, data.symbol_name);
  launched_names.set(key, name);
  return name;
}

void enter(Thread& thread, const Function& function, const CallbackData& data, uint64_t correlation) {
  if (cupti.version < kFirstWithOverheadThreads) remember_thread(thread.id);
  gpu::RuntimeCall call{function.name, function.kind, correlation};
  if (recording() &&
      (function.effect != Effect::none || function.parameters.name != nullptr || function.on_null_stream)) {
    call.device = device_of_context(data.context, data.context_uid);
    call.stream = stream_of(function, data.parameters, call.device, thread);
    if (function.parameters.bytes != 0)
      call.bytes = static_cast<int64_t>(word_at(data.parameters, function.parameters.bytes - 1));
    call.settles = function.effect == Effect::settles_stream || function.effect == Effect::settles_device;
    if (function.effect == Effect::launches_graph) call.enqueues = intern_essential(thread, "(a graph)");
    if (function.effect == Effect::launches_kernel) call.enqueues = name_of_launched(thread, data);
  }
  // The device's records go with it.
  if (function.effect == Effect::resets_device) cupti.ActivityFlushAll(0);
  gpu::begin_call(thread, call, now_ns);
}

}  // namespace

void enable_calls(void* subscriber) {
  const bool all = (settings().sources & wire::kAllCalls) != 0;
  for (const Domain domain : {kDriverApi, kRuntimeApi}) {
    for (uint32_t id = 1; id < kMostIds; ++id) {
      const char* name = nullptr;
      if (cupti.GetCallbackName(domain, id, &name) != kSuccess || name == nullptr) continue;
      Function& function = function_for(domain, id);
      describe_function(name, function);
      if (all || explains_time(function)) cupti.EnableCallback(1, subscriber, domain, id);
    }
  }
}

void on_call(Domain domain, uint32_t id, const CallbackData& data) {
  Thread* thread = thread_for(wire::kCuda);
  if (thread == nullptr || id >= kMostIds) return;
  const Function& function = function_for(domain, id);
  const uint64_t correlation = gpu::correlation_of(gpu::Counter::cuda, data.correlation);
  if (data.site == kApiEnter) return enter(*thread, function, data, correlation);

  const int status = function.returns_status && data.return_value != nullptr ? *data.return_value : 0;
  gpu::end_call(*thread, function.name, correlation, status, now_ns);
  if (function.effect == Effect::begins_capture && status == 0) gpu::count_captures(1);
  if (function.effect == Effect::unloads_code || function.effect == Effect::resets_device)
    wire::add(unloads, 1);
  if (function.effect == Effect::ends_capture) gpu::count_captures(-1);
  if (function.effect == Effect::launches_kernel && status == 0 && !gpu::is_capturing())
    wire::store(last_launch, data.correlation);
}

uint32_t last_kernel_launch() {
  return wire::load(last_launch);
}

}  // namespace gpuwhy::agent::cuda
