// Clang gives the call that launches a target region no line in the debug information, so the address that
// OMPT tells leads nowhere, or to a wrong line. The call's first argument has the place, and OMPT leaves it
// out.
#include "agent/openmp/kernel_source.h"

#include <utility>

#include "agent/core/id_map.h"
#include "agent/core/libraries.h"

namespace gpuwhy::agent::openmp {
namespace {

// LLVM's ident_t.
struct Location {
  int32_t flags[4];
  const char* text;  // ";file;function;line;column;;", with line 0 unless compiled with -g
};

using Launch = int(const Location* location, int64_t device, int32_t teams, int32_t threads, void* kernel,
                   void* arguments);

__thread const Location* pending = nullptr;

// Libraries that were loaded with RTLD_LOCAL can each bring a runtime of their own.
constexpr uint32_t kMostRuntimes = 8;
Launch* runtimes[kMostRuntimes];
IdMap<14> runtime_of_kernel;  // 1 + its index

__attribute__((noinline)) Launch* find_runtime(const void* kernel, uint64_t key) {
  auto* launch = reinterpret_cast<Launch*>(find_next("__tgt_target_kernel", kernel));
  for (uint32_t index = 0; launch != nullptr && index < kMostRuntimes; ++index) {
    wire::replace(runtimes[index], static_cast<Launch*>(nullptr), launch);
    if (wire::load(runtimes[index]) != launch) continue;
    runtime_of_kernel.set(key, index + 1);
    break;
  }
  return launch;
}

std::string_view next_field(std::string_view& rest) {
  const std::string_view field(rest.data(), std::min(rest.find(';'), rest.size()));
  rest.remove_prefix(std::min(field.size() + 1, rest.size()));
  return field;
}

}  // namespace

SourceLine take_kernel_source() {
  const Location* location = std::exchange(pending, nullptr);
  if (location == nullptr || location->text == nullptr) return {};
  std::string_view rest = location->text;
  next_field(rest);
  const std::string_view file = next_field(rest);
  next_field(rest);
  return {file, parse_number(rest)};
}

// The tail call leaves the program's own return address for the runtime to see. A result other than 0 makes
// the program run the region on the host.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
GPUWHY_EXPORT int __tgt_target_kernel(const Location* location, int64_t device, int32_t teams,
                                      int32_t threads, void* kernel, void* arguments) {
  const uint64_t key = reinterpret_cast<uintptr_t>(kernel) + 1;
  const uint32_t known = runtime_of_kernel.find(key);
  Launch* launch = known != 0 ? wire::load(runtimes[known - 1]) : find_runtime(kernel, key);
  if (launch == nullptr) return -1;
  pending = location;
  return launch(location, device, teams, threads, kernel, arguments);
}

}  // namespace gpuwhy::agent::openmp
