#include "agent/hip/hsa_table.h"

#include "agent/core/libraries.h"

namespace gpuwhy::agent::hip {
namespace {

HsaFunctions kept;

bool reaches(const void* table, uint32_t major, size_t offset) {
  if (table == nullptr) return false;
  const auto version = abi::read_at<abi::HsaTableVersion>(table, 0);
  return version.major == major && version.bytes >= offset + sizeof(void*);
}

}  // namespace

HsaFunctions read_hsa_table(const void* table) {
  HsaFunctions functions{};
  HsaFunction* next = functions.all;
  for (const abi::HsaEntry entry : abi::kFatalAfterExit) {
    if (!reaches(table, abi::kHsaTableMajor, entry.part)) continue;
    auto* part = abi::read_at<char*>(table, entry.part);
    if (!reaches(part, abi::kHsaPartMajor, entry.offset)) continue;
    auto** place = reinterpret_cast<void**>(part + entry.offset);
    *next++ = {place, *place};
  }
  return functions;
}

void restore_at_exit(const HsaFunctions& functions) {
  kept = functions;
  keep_loaded(static_cast<const void*>(kept.all[0].place));
}

void restore_hsa_table() {
  for (const auto [place, function] : kept.all) {
    if (place != nullptr) wire::store(*place, function);
  }
}

}  // namespace gpuwhy::agent::hip
