#include "agent/core/libraries.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>

#include <cstring>

#include "agent/core/hand_off.h"
#include "agent/core/process.h"
#include "agent/core/settings.h"

namespace gpuwhy::agent {
namespace {

// Stops when `visit(path)` returns true. It must not call into the loader.
template <class Visit>
void for_each_library(Visit visit) {
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* data) {
        return info->dlpi_name != nullptr && (*static_cast<Visit*>(data))(info->dlpi_name) ? 1 : 0;
      },
      &visit);
}

bool is_named(const char* path, std::string_view name) {
  const char* slash = strrchr(path, '/');
  return std::string_view(slash != nullptr ? slash + 1 : path).starts_with(name);
}

bool is_ours(const void* address) {
  Dl_info theirs{};
  Dl_info ours{};
  return dladdr(address, &theirs) != 0 && dladdr(&process, &ours) != 0 && theirs.dli_fbase == ours.dli_fbase;
}

void* find_from(const char* path, const char* name) {
  void* library = *path != '\0' ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (library == nullptr) return dlerror(), nullptr;
  void* found = find_symbol(library, name);
  dlclose(library);
  return found != nullptr && !is_ours(found) ? found : nullptr;
}

// For a caller that is not known, as after a tail call.
void* find_anywhere(const char* name) {
  for (int wanted = 0;; ++wanted) {
    Text path;
    int index = -1;
    for_each_library([&](const char* candidate) { return ++index == wanted && (path << candidate, true); });
    if (index < wanted) return nullptr;
    if (void* found = find_from(path.c_str(), name)) return found;
  }
}

// A process that recorded nothing has no segment, and should not become part of the report by getting one.
__attribute__((destructor)) void tell_of_gpu_libraries() {
  if (settings().sources == 0) return;
  const KeepErrno keep;
  uint32_t found = 0;
  for_each_library([&](const char* path) {
    for (uint32_t index = 0; index < std::size(wire::kGpuLibraries); ++index) {
      if (is_named(path, wire::kGpuLibraries[index])) found |= 1U << index;
    }
    return false;
  });
  wire::Control* control = found != 0 ? find_collector() : nullptr;
  if (control != nullptr) wire::set_bits(control->libraries, found);
}

}  // namespace

Text loaded_library(std::string_view name) {
  Text found;
  for_each_library([&](const char* path) { return is_named(path, name) && (found << path, true); });
  return found;
}

void* find_symbol(void* library, const char* name) {
  const KeepErrno keep;
  void* found = dlsym(library, name);
  if (found == nullptr) dlerror();
  return found;
}

void* find_next(const char* name, const void* caller) {
  const KeepErrno keep;
  void* found = find_symbol(RTLD_NEXT, name);
  Dl_info from{};
  if (found == nullptr && dladdr(caller, &from) != 0 && from.dli_fname != nullptr)
    found = find_from(from.dli_fname, name);
  if (found == nullptr) found = find_anywhere(name);
  if (found != nullptr) keep_loaded(found);
  return found;
}

void keep_loaded(const void* address) {
  Dl_info library{};
  if (dladdr(address, &library) == 0) return;
  if (dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == nullptr) dlerror();
}

}  // namespace gpuwhy::agent
