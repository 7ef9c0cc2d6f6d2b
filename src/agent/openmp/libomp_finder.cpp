// A library whose only search path is the folder that it was loaded from. See connection.cpp.
#include <dlfcn.h>

#include "agent/core/system.h"

GPUWHY_EXPORT bool gpuwhy_find_libomp() {
  return dlopen("libomp.so", RTLD_LAZY | RTLD_NOLOAD) != nullptr;
}
