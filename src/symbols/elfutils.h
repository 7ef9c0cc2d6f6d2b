// elfutils is loaded on first use. Linked, it and the four libraries that it needs would slow the start of
// every command, and a compute node that lacks it could not run gpuwhy at all.
#pragma once

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>

namespace gpuwhy::symbols {

void* elfutils_handle();  // null if it is not installed

}  // namespace gpuwhy::symbols

// ELFUTILS(dwarf_tag)(die). Only functions that elfutils 0.170 has are used, so none is missing.
#define ELFUTILS(name)                                                                         \
  ([] {                                                                                        \
    static const auto loaded_symbol =                                                          \
        reinterpret_cast<decltype(&(name))>(dlsym(gpuwhy::symbols::elfutils_handle(), #name)); \
    return loaded_symbol;                                                                      \
  }())
