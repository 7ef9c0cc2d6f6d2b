#include "agent/hip/devices.h"

#include <cstdio>
#include <cstdlib>

#include "agent/hip/sdk.h"

namespace gpuwhy::agent::hip {
namespace {

// An 8-GPU node in its finest partitioning has 64.
constexpr uint32_t kMostGpus = 128;
constexpr uint16_t kUnused = UINT16_MAX;

struct Gpu {
  abi::Id id;
  const abi::Agent* agent;
  uint32_t ordinal;
  uint16_t device;
};

Gpu all_gpus[kMostGpus];
uint32_t gpu_count = 0;
uint32_t describing = 0;

std::span<Gpu> gpus() {
  return {all_gpus, gpu_count};
}

abi::Status on_agents(int32_t /*version*/, const void** agents, size_t count, void* /*data*/) {
  for (const void* entry : std::span(agents, count)) {
    const auto* agent = static_cast<const abi::Agent*>(entry);
    if (agent->type == abi::kGpuAgent && gpu_count < kMostGpus)
      all_gpus[gpu_count++] = {agent->id, agent, 0, kUnused};
  }
  return 0;
}

// As HSA spells it. Empty if the GPU has none. Before ROCm 6.4 only the driver tells it.
Text uuid_of(const abi::Agent& agent) {
  uint64_t number = 0;
  if (agent.size >= sizeof agent) {
    number = agent.uuid;
  } else {
    constexpr std::string_view kKey = "unique_id ";
    const Text properties = read_small_file(
        (Text() << "/sys/class/kfd/kfd/topology/nodes/" << agent.node << "/properties").c_str());
    if (const char* line = strstr(properties.c_str(), kKey.data())) number = parse_number(line + kKey.size());
  }
  char text[24] = "";
  if (number != 0) snprintf(text, sizeof text, "GPU-%016llx", static_cast<unsigned long long>(number));
  return Text() << text;
}

// Keeps those that `list` names, by place or by UUID, in its order. It ends at the first item that names
// none.
void select(const char* list, const Gpu** visible, uint32_t& count) {
  if (list == nullptr || *list == '\0') return;
  const Gpu* chosen[kMostGpus];
  uint32_t chosen_count = 0;
  for (const char* next = list; *next != '\0'; next += strspn(next, ", ")) {
    const std::string_view item(next, strcspn(next, ", "));
    next += item.size();
    if (item.empty()) continue;
    const auto has_uuid = [&](const Gpu* gpu) {
      return strncasecmp(uuid_of(*gpu->agent).c_str(), item.data(), item.size()) == 0;
    };
    const bool is_number = item.find_first_not_of("0123456789") == std::string_view::npos;
    const uint64_t place =
        is_number ? parse_number(item) : std::find_if(visible, visible + count, has_uuid) - visible;
    if (place >= count) break;
    if (std::count(chosen, chosen + chosen_count, visible[place]) == 0)
      chosen[chosen_count++] = visible[place];
  }
  std::copy_n(chosen, chosen_count, visible);
  count = chosen_count;
}

// The SDK does not tell HIP's numbering. A GPU that HIP does not see keeps HSA's number.
uint32_t ordinal_of(const Gpu& gpu) {
  const Gpu* visible[kMostGpus];
  uint32_t count = gpu_count;
  for (uint32_t index = 0; index < count; ++index) visible[index] = &all_gpus[index];
  const char* for_hip = getenv("HIP_VISIBLE_DEVICES");
  if (for_hip == nullptr || *for_hip == '\0') for_hip = getenv("CUDA_VISIBLE_DEVICES");
  uint32_t ordinal = &gpu - all_gpus;
  for (const char* list : {static_cast<const char*>(getenv("ROCR_VISIBLE_DEVICES")), for_hip}) {
    select(list, visible, count);
    const uint32_t place = std::find(visible, visible + count, &gpu) - visible;
    if (place < count) ordinal = place;
  }
  return ordinal;
}

uint16_t describe(Gpu& gpu) {
  const KeepErrno keep;
  const Locked locked(describing);
  if (gpu.device != kUnused) return gpu.device;
  const abi::Agent& agent = *gpu.agent;
  wire::Device device{};
  const char* name = agent.product != nullptr && *agent.product != '\0' ? agent.product : agent.name;
  copy_text(device.name, name != nullptr ? name : "");
  copy_text(device.vendor, "AMD");
  copy_text(device.uuid, uuid_of(agent).view());
  snprintf(device.pci, sizeof device.pci, "%04x:%02x:%02x.%x", agent.domain, agent.location >> 8 & 0xFF,
           agent.location >> 3 & 0x1F, agent.location & 7);
  device.ordinal = gpu.ordinal = ordinal_of(gpu);
  wire::store(gpu.device, add_device(device));
  return gpu.device;
}

}  // namespace

abi::Status list_agents() {
  // A size above the SDK's own is refused.
  return session.sdk.query_available_agents(abi::kAgentVersion, on_agents, offsetof(abi::Agent, uuid),
                                            nullptr);
}

uint16_t device_of(abi::Id agent) {
  for (Gpu& gpu : gpus()) {
    if (gpu.id != agent) continue;
    const uint16_t device = wire::load(gpu.device);
    return device != kUnused ? device : describe(gpu);
  }
  return kNoDevice;
}

uint16_t device_with_ordinal(uint32_t hip_ordinal) {
  for (const Gpu& gpu : gpus()) {
    const uint16_t device = wire::load(gpu.device);
    if (device != kUnused && gpu.ordinal == hip_ordinal) return device;
  }
  return kNoDevice;
}

abi::Id agent_with_gpu_id(uint64_t gpu_id) {
  for (const Gpu& gpu : gpus()) {
    if (gpu.agent->gpu_id == gpu_id) return gpu.id;
  }
  return 0;
}

}  // namespace gpuwhy::agent::hip
