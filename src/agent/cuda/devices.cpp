#include "agent/cuda/devices.h"

#include "agent/core/devices.h"
#include "agent/core/id_map.h"
#include "agent/core/timer.h"
#include "agent/cuda/cupti.h"
#include "wire/drain.h"

namespace gpuwhy::agent::cuda {
namespace {

uint16_t by_ordinal[wire::kMostDevices];  // 1 + the index, as in `by_context`
bool described[wire::kMostDevices];
IdMap<8> by_context;
uint32_t adding = 0;

wire::Device bare_device(uint32_t ordinal) {
  return {.vendor = "nvidia", .ordinal = ordinal};
}

struct Driver {
  int (*cuDeviceGet)(int*, int);
  int (*cuDeviceGetName)(char*, int, int);
  int (*cuDeviceGetPCIBusId)(char*, int, int);
  int (*cuDeviceGetUuid)(unsigned char*, int);
  int (*cuDeviceGetUuid_v2)(unsigned char*, int);
};
Driver driver;

template <class Function, class... Arguments>
bool ask_driver(Function* function, Arguments... arguments) {
  return function != nullptr && function(arguments...) == 0;
}

bool describe_device(uint32_t ordinal, uint16_t index) {
  int handle = 0;
  if (!ask_driver(driver.cuDeviceGet, &handle, static_cast<int>(ordinal))) return false;
  wire::Device device = bare_device(ordinal);
  ask_driver(driver.cuDeviceGetName, device.name, static_cast<int>(sizeof device.name - 1), handle);
  ask_driver(driver.cuDeviceGetPCIBusId, device.pci, static_cast<int>(sizeof device.pci - 1), handle);
  for (char& c : device.pci) c = c >= 'A' && c <= 'F' ? static_cast<char>(c - 'A' + 'a') : c;
  // The first gives a MIG instance's own, and the second always the whole GPU's.
  unsigned char uuid[16] = {};
  unsigned char whole[16] = {};
  if (ask_driver(driver.cuDeviceGetUuid_v2, uuid, handle)) {
    const bool is_instance =
        ask_driver(driver.cuDeviceGetUuid, whole, handle) && !std::equal(uuid, uuid + 16, whole);
    spell_uuid(is_instance ? "MIG-" : "GPU-", uuid, device);
  }
  redescribe_device(index, device);
  return true;
}

}  // namespace

void find_device_queries() {
#define GPUWHY_FIND(name) driver.name = reinterpret_cast<decltype(driver.name)>(driver_function(#name))
  GPUWHY_FIND(cuDeviceGet);
  GPUWHY_FIND(cuDeviceGetName);
  GPUWHY_FIND(cuDeviceGetPCIBusId);
  GPUWHY_FIND(cuDeviceGetUuid);
  GPUWHY_FIND(cuDeviceGetUuid_v2);
#undef GPUWHY_FIND
}

uint16_t device_by_ordinal(uint32_t ordinal) {
  if (ordinal >= wire::kMostDevices) return kNoDevice;
  if (wire::load(by_ordinal[ordinal]) == 0) [[unlikely]] {
    const KeepErrno keep;
    const Locked locked(adding);
    if (by_ordinal[ordinal] == 0) wire::store(by_ordinal[ordinal], add_device(bare_device(ordinal)) + 1);
    wire::ring(timer_doorbell());
  }
  return wire::load(by_ordinal[ordinal]) - 1;
}

uint16_t device_of_context(void* context, uint32_t uid) {
  if (context == nullptr) return kNoDevice;
  const uint64_t key = uint64_t{uid} + 1;
  if (const uint32_t known = by_context.find(key)) return known - 1;
  uint32_t ordinal = 0;
  if (cupti.GetDeviceId(context, &ordinal) != kSuccess) return kNoDevice;
  const uint16_t index = device_by_ordinal(ordinal);
  by_context.set(key, index + 1);
  return index;
}

void describe_new_devices() {
  for (uint32_t ordinal = 0; ordinal < wire::kMostDevices; ++ordinal) {
    const uint16_t entry = wire::load(by_ordinal[ordinal]);
    if (entry != 0 && !described[ordinal]) described[ordinal] = describe_device(ordinal, entry - 1);
  }
}

}  // namespace gpuwhy::agent::cuda
