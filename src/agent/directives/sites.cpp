#include "agent/directives/sites.h"

#include <execinfo.h>
#include <link.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <charconv>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "agent/core/id_map.h"
#include "agent/core/settings.h"
#include "wire/directives.h"

namespace gpuwhy::agent::directives {
namespace {

// These hold text and no name ids, so they stay good in a forked child.
IdMap<14> sites;
char names[1 << 20];
constexpr uint32_t kInRuntime = 1;
constexpr uint32_t kUnnamed = 2;
constexpr uint32_t kFirstName = 3;  // and later values are places in `names`
uint64_t names_used = kFirstName;
bool full = false;

constexpr std::string_view kRuntimes[] = {"libgomp",  "libomp.",    "libomp-",   "libomptarget", "libiomp",
                                          "libnvomp", "libacchost", "libaccdev", "libacccuda"};

struct Module {
  uintptr_t address;
  uintptr_t bias;
  const char* path;  // empty for the program; null if the address lies in no module

  bool is(std::string_view name) const {
    const char* slash = path != nullptr ? strrchr(path, '/') : nullptr;
    return slash != nullptr && std::string_view(slash + 1).starts_with(name);
  }
  bool is_runtime() const {
    return std::ranges::any_of(kRuntimes, [&](std::string_view name) { return is(name); });
  }
};

// Unlike dladdr, this does not wait for another thread's library constructors.
Module module_at(const void* address) {
  Module found{.address = reinterpret_cast<uintptr_t>(address)};
  const auto visit = [](dl_phdr_info* info, size_t, void* data) {
    Module& module = *static_cast<Module*>(data);
    for (int index = 0; index < info->dlpi_phnum; ++index) {
      const auto& segment = info->dlpi_phdr[index];
      if (segment.p_type == PT_LOAD && module.address - info->dlpi_addr - segment.p_vaddr < segment.p_memsz) {
        module = {module.address, info->dlpi_addr, info->dlpi_name};
        return 1;
      }
    }
    return 0;
  };
  dl_iterate_phdr(visit, &found);
  return found;
}

// Leaves the name as it is if no answer comes. The first one for a large program can take seconds.
void ask_for_source_line(Text& name) {
  constexpr timeval kPatience{.tv_sec = 30};
  static bool unanswered = false;
  if (wire::load(unanswered)) return;
  sockaddr_un address{.sun_family = AF_UNIX};
  copy_text(address.sun_path, (Text() << settings().session.view() << "/" << wire::kSourceLineSocket).view());
  const int collector = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (collector < 0) return;
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(collector, SOL_SOCKET, option, &kPatience, sizeof kPatience);
  }
  const auto call = [&](long number, auto... arguments) {
    long result = 0;
    do {
      result = syscall(number, collector, arguments...);
    } while (result < 0 && errno == EINTR);
    return result;
  };
  char answer[wire::kLongestConstructName];
  const bool asked = !settings().session.view().empty() && call(SYS_connect, &address, sizeof address) == 0 &&
                     call(SYS_sendto, name.c_str(), name.view().size(), MSG_NOSIGNAL, nullptr, 0) > 0;
  const long length = asked ? call(SYS_recvfrom, answer, sizeof answer, 0, nullptr, nullptr) : 0;
  syscall(SYS_close, collector);
  if (length <= 0) return wire::store(unanswered, true);
  name = Text() << std::string_view(answer, length);
}

uint32_t keep_name(const Text& name) {
  const size_t bytes = name.view().size() + 1;
  const uint64_t place = wire::add(names_used, bytes);
  if (place + bytes > sizeof names) return kUnnamed;
  memcpy(names + place, name.c_str(), bytes);
  return place;
}

uint32_t describe(const char* construct, const Module& module) {
  if (module.path == nullptr) return kUnnamed;
  if (module.is_runtime()) return kInRuntime;
  char path[PATH_MAX];
  const char* loaded_as = *module.path != '\0' ? module.path : "/proc/self/exe";
  if (realpath(loaded_as, path) == nullptr) return kUnnamed;
  char digits[16];
  const char* end = std::to_chars(digits, std::end(digits), module.address - module.bias, 16).ptr;
  Text name;
  name << construct << " " << path << "+0x" << std::string_view(digits, end - digits);
  if (settings().pattern_bytes != 0) ask_for_source_line(name);
  return keep_name(name);
}

uint64_t key_of(const char* construct, const void* address) {
  return reinterpret_cast<uintptr_t>(address) + reinterpret_cast<uintptr_t>(construct) * 0x9E3779B97F4A7C15;
}

// Threads that race here each keep a copy of the same text.
template <class Describe>
uint32_t find_or_add(uint64_t key, Describe describe_site) {
  if (const uint32_t known = sites.find(key); known != 0) [[likely]] {
    return known;
  }
  if (wire::load(full)) return kUnnamed;
  const KeepErrno keep;
  const uint32_t site = describe_site();
  if (!sites.set(key, site)) wire::store(full, true);
  return site;
}

// Apart, to keep its buffers out of the stack that name_caller() searches.
__attribute__((noinline)) uint32_t find_or_describe(const char* construct, const void* address) {
  return find_or_add(key_of(construct, address), [&] { return describe(construct, module_at(address)); });
}

const char* name_of(uint32_t site, const char* construct) {
  return site >= kFirstName ? names + site : construct;
}

// Null if the runtime is part of the program, where its frames look like any others.
__attribute__((noinline)) const void* unwind_out_of_runtime() {
  const KeepErrno keep;
  void* frames[16];
  const int count = backtrace(frames, std::size(frames));
  bool met_runtime = false;
  for (int index = 0; index < count; ++index) {
    const Module module = module_at(frames[index]);
    if (module.is_runtime()) {
      met_runtime = true;
    } else if (!module.is("libgpuwhy") && index > 0) {  // a sanitizer puts its own backtrace() first
      return met_runtime ? frames[index] : nullptr;
    }
  }
  return nullptr;
}

}  // namespace

const char* name_line(const char* construct, std::string_view file, uint64_t line) {
  file.remove_prefix(file.rfind('/') + 1);
  const uint64_t key = key_of(construct, nullptr) + (uint64_t{hash_text(file)} << 32) + line;
  const auto spell = [&] {
    return keep_name(Text() << construct << " " << file << ":" << static_cast<int64_t>(line));
  };
  return name_of(find_or_add(key, spell), construct);
}

const char* name_site(const char* construct, const void* return_address) {
  const uint32_t site = return_address != nullptr ? find_or_describe(construct, return_address) : kInRuntime;
  if (site == kInRuntime) return name_caller(construct, nullptr);
  return name_of(site, construct);
}

// What the shortcut finds counts only if unwinding has found the same address before.
__attribute__((noinline)) const char* name_caller(const char* construct, uint32_t* shortcut) {
  constexpr uint32_t kFarthestWords = 128;
  const auto* stack = static_cast<const void* const*>(__builtin_dwarf_cfa());
  const uint32_t distance = shortcut != nullptr ? wire::load(*shortcut) : 0;
  if (distance != 0) [[likely]] {
    const uint32_t site = sites.find(key_of(construct, stack[distance]));
    if (site >= kFirstName) return names + site;
  }
  const void* address = unwind_out_of_runtime();
  if (address == nullptr) return construct;
  // At a construct's first run, no earlier one can have left its address lying on the stack.
  if (shortcut != nullptr && distance == 0 && sites.find(key_of(construct, address)) == 0) {
    const auto* found = std::find(stack, stack + kFarthestWords, address);
    if (found != stack + kFarthestWords) wire::store(*shortcut, found - stack);
  }
  return name_of(find_or_describe(construct, address), construct);
}

}  // namespace gpuwhy::agent::directives
