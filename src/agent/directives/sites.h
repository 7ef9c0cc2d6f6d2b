// The names of constructs. Where the runtime tells no source line, a name holds the module and the offset in
// it, and the collector looks the line up. Each is made once, and lives as long as the process.
#pragma once

#include <cstdint>
#include <string_view>

namespace gpuwhy::agent::directives {

// In all of these `construct` is a literal, such as "omp target". It is the whole name if the place is
// unknown, or if there is no room for more names.
const char* name_line(const char* construct, std::string_view file, uint64_t line);

// If `return_address` is null or lies in the runtime, the stack is unwound for a better one.
const char* name_site(const char* construct, const void* return_address);

// For the code that called into the runtime. Unwinding takes microseconds, so `shortcut` learns how far up
// the stack the return address lies. It starts as 0, and serves one path through the runtime alone.
const char* name_caller(const char* construct, uint32_t* shortcut);

}  // namespace gpuwhy::agent::directives
