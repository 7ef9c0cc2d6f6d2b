// The part of NVTX's injection interface (versions 2 and 3) that we use. A test holds it against
// NVIDIA's headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuwhy::agent::nvtx {

constexpr uint32_t kCallbacksTable = 1;
constexpr int kCoreModule = 1;
constexpr int kDomainModule = 5;

// What push and pop return when no tool is attached. We return it too, so that nothing changes.
constexpr int kNoDepthTracking = -2;

enum CoreCallback : unsigned {
  kMarkEx = 1,
  kMarkA,
  kMarkW,
  kRangeStartEx,
  kRangeStartA,
  kRangeStartW,
  kRangeEnd,
  kRangePushEx,
  kRangePushA,
  kRangePushW,
  kRangePop,
};

enum DomainCallback : unsigned {
  kDomainMarkEx = 1,
  kDomainRangeStartEx,
  kDomainRangeEnd,
  kDomainRangePushEx,
  kDomainRangePop,
  kDomainRegisterStringA = 10,
  kDomainRegisterStringW,
  kDomainCreateA,
  kDomainCreateW,
};

enum MessageType : int32_t { kAscii = 1, kUnicode, kRegistered };

struct Attributes {
  uint16_t version;
  uint16_t size;
  uint32_t category;
  int32_t color_type;
  uint32_t color;
  int32_t payload_type;
  int32_t reserved;
  uint64_t payload;
  int32_t message_type;
  const void* message;
};

using Function = void (*)();

struct Callbacks {
  size_t size;
  int (*get_module_table)(int module, Function*** table, unsigned* size);
};

using GetExportTable = const void* (*)(uint32_t id);

}  // namespace gpuwhy::agent::nvtx
