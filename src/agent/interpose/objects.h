// The program and its libraries as the loader lists them.
#pragma once

#include <link.h>

#include <cstdint>
#include <string_view>

namespace gpuwhy::agent {

struct Object {
  int index = -1;  // in the order of loading; -1 if there is no such object
  const char* path = "";
  uintptr_t base = 0;
  const Elf64_Phdr* segments = nullptr;
  uint16_t segment_count = 0;

  const Elf64_Phdr* segment_of_type(uint32_t type) const;
  const Elf64_Phdr* segment_at(uintptr_t address) const;
  std::string_view file_name() const;

  // Looks in it and in the libraries that it needs. Null for the program itself.
  void* find(const char* name) const;
};

Object object_at(const void* address);

// Of those from `first` on, the first that `wanted` accepts. That must not call into the loader.
Object find_object(int first, bool (*wanted)(const Object&));

}  // namespace gpuwhy::agent
