// The libraries that the program has loaded. All of these take the dynamic loader's lock.
#pragma once

#include "agent/core/system.h"

namespace gpuwhy::agent {

// The path of the first whose file name begins with `name`, such as "libcudart.so". Empty if there is none.
Text loaded_library(std::string_view name);

// Null if it is not there; that leaves no message for the program's dlerror().
void* find_symbol(void* library, const char* name);

// The definition that ours stands in front of, as the code at `caller` would have got it without us. Unlike
// RTLD_NEXT, it also looks where a library loaded with RTLD_LOCAL does, and keeps what it finds loaded.
void* find_next(const char* name, const void* caller);

// So that a dlclose by the program does not unload the library that holds `address`.
void keep_loaded(const void* address);

}  // namespace gpuwhy::agent
