#include "agent/interpose/objects.h"

#include <dlfcn.h>

#include <cstring>
#include <span>

#include "agent/core/libraries.h"

namespace gpuwhy::agent {
namespace {

template <class Wanted>
Object first_object(Wanted wanted) {
  struct Search {
    Wanted& wanted;
    Object object;
  } search{wanted, {}};
  const auto visit = [](dl_phdr_info* info, size_t, void* data) {
    auto& [accepts, object] = *static_cast<Search*>(data);
    object = {object.index + 1, info->dlpi_name != nullptr ? info->dlpi_name : "", info->dlpi_addr,
              info->dlpi_phdr, info->dlpi_phnum};
    return accepts(object) ? 1 : 0;
  };
  return dl_iterate_phdr(visit, &search) != 0 ? search.object : Object{};
}

}  // namespace

const Elf64_Phdr* Object::segment_of_type(uint32_t type) const {
  for (const Elf64_Phdr& segment : std::span(segments, segment_count)) {
    if (segment.p_type == type) return &segment;
  }
  return nullptr;
}

const Elf64_Phdr* Object::segment_at(uintptr_t address) const {
  for (const Elf64_Phdr& segment : std::span(segments, segment_count)) {
    if (segment.p_type == PT_LOAD && address - base - segment.p_vaddr < segment.p_memsz) return &segment;
  }
  return nullptr;
}

std::string_view Object::file_name() const {
  const char* slash = strrchr(path, '/');
  return slash != nullptr ? slash + 1 : path;
}

void* Object::find(const char* name) const {
  if (*path == '\0') return nullptr;
  void* library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) {
    dlerror();
    return nullptr;
  }
  void* found = find_symbol(library, name);
  dlclose(library);
  return found;
}

Object object_at(const void* address) {
  return first_object([&](const Object& object) {
    return object.segment_at(reinterpret_cast<uintptr_t>(address)) != nullptr;
  });
}

Object find_object(int first, bool (*wanted)(const Object&)) {
  return first_object([&](const Object& object) { return object.index >= first && wanted(object); });
}

}  // namespace gpuwhy::agent
