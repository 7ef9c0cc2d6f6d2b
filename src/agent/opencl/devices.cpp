#include "agent/opencl/devices.h"

#include <dirent.h>

#include <cstdio>

#include "agent/core/devices.h"

namespace gpuwhy::agent::opencl {
namespace {

constexpr cl_device_info kUuid = 0x106A;         // cl_khr_device_uuid
constexpr cl_device_info kPciAddress = 0x410F;   // cl_khr_pci_bus_info
constexpr cl_device_info kAmdTopology = 0x4037;  // cl_amd_device_attribute_query
constexpr cl_device_info kAmdBoardName = 0x4038;
constexpr cl_uint kNvidiaVendor = 0x10DE;
constexpr cl_uint kAmdVendor = 0x1002;

cl_device_id described[wire::kMostDevices];

template <class Value>
bool ask(cl_device_id device, cl_device_info what, Value& value) {
  return next.clGetDeviceInfo(device, what, sizeof value, &value, nullptr) == CL_SUCCESS;
}

template <size_t Size>
void ask_text(cl_device_id device, cl_device_info what, char (&into)[Size]) {
  char text[512] = {};
  if (ask(device, what, text) && text[0] != '\0') copy_text(into, {text, strnlen(text, sizeof text)});
}

// Spelled as the vendor's own tools spell it. AMD's 16 bytes are already text.
void describe_uuid(cl_device_id device, cl_uint vendor, wire::Device& into) {
  unsigned char uuid[16] = {};
  if (!ask(device, kUuid, uuid) ||
      std::all_of(uuid, uuid + 16, [](unsigned char byte) { return byte == 0; })) {
    return;
  }
  const auto is_hex = [](unsigned char c) { return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f'); };
  if (vendor == kAmdVendor && std::all_of(uuid, uuid + 16, is_hex)) {
    copy_text(
        into.uuid,
        (Text() << "GPU-" << std::string_view(reinterpret_cast<const char*>(uuid), sizeof uuid)).view());
  } else {
    spell_uuid(vendor == kNvidiaVendor || vendor == kAmdVendor ? "GPU-" : "", uuid, into);
  }
}

// AMD's query leaves out the domain, which is all that tells the GPUs of an MI300A node apart. So the address
// is given only if one AMD device of the machine fits.
void complete_amd_address(const char* without_domain, wire::Device& into) {
  constexpr const char* kDevices = "/sys/bus/pci/devices/";
  DIR* folder = opendir(kDevices);
  if (folder == nullptr) return;
  int matches = 0;
  while (const dirent* entry = readdir(folder)) {
    const std::string_view name = entry->d_name;
    if (name.ends_with(without_domain) &&
        read_small_file((Text() << kDevices << name << "/vendor").c_str()).view() == "0x1002\n") {
      copy_text(into.pci, ++matches == 1 ? name : "");
    }
  }
  closedir(folder);
}

void describe_pci(cl_device_id device, cl_uint vendor, wire::Device& into) {
  struct {
    cl_uint domain, bus, device, function;
  } address{};
  struct {
    cl_uint type;
    cl_uchar unused[17], bus, device, function;
  } amd{};
  if (ask(device, kPciAddress, address)) {
    snprintf(into.pci, sizeof into.pci, "%04x:%02x:%02x.%x", address.domain, address.bus & 0xFF,
             address.device & 0xFF, address.function & 0xF);
  } else if (vendor == kAmdVendor && ask(device, kAmdTopology, amd) && amd.type == 1) {
    char without_domain[16];
    snprintf(without_domain, sizeof without_domain, ":%02x:%02x.%x", amd.bus, amd.device, amd.function);
    complete_amd_address(without_domain, into);
  }
}

// Tells twins apart where the runtime gives neither UUID nor address.
uint32_t ordinal_of(cl_device_id device, uint32_t fallback) {
  cl_platform_id platform = nullptr;
  cl_device_id listed[wire::kMostDevices] = {};
  if (next.clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(void*), &platform, nullptr) == CL_SUCCESS) {
    next.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, wire::kMostDevices, listed, nullptr);
  }
  const uint32_t place = std::find(listed, listed + wire::kMostDevices, device) - listed;
  return place < wire::kMostDevices ? place : wire::kMostDevices + fallback;
}

}  // namespace

uint16_t device_index(cl_device_id device) {
  const uint16_t known = std::find(described, described + wire::kMostDevices, device) - described;
  if (known < wire::kMostDevices) return known;

  wire::Device into{};
  cl_uint vendor = 0;
  ask(device, CL_DEVICE_VENDOR_ID, vendor);
  ask_text(device, CL_DEVICE_NAME, into.name);
  ask_text(device, CL_DEVICE_VENDOR, into.vendor);
  if (vendor == kAmdVendor) ask_text(device, kAmdBoardName, into.name);
  if (vendor == kAmdVendor || vendor == kNvidiaVendor) {
    copy_text(into.vendor, vendor == kAmdVendor ? "amd" : "nvidia");
  }
  describe_uuid(device, vendor, into);
  describe_pci(device, vendor, into);
  into.ordinal = ordinal_of(device, wire::load(process.facts().device_count));
  const uint16_t index = add_device(into);
  if (index != kNoDevice) described[index] = device;
  return index;
}

void forget_devices() {
  std::fill(described, described + wire::kMostDevices, nullptr);
}

}  // namespace gpuwhy::agent::opencl
