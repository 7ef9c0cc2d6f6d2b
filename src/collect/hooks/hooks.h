// The variables by which each runtime is made to load the agent. The user's own settings stay in force.
#pragma once

#include "base/file.h"
#include "base/system.h"

namespace gpuwhy::collect {

// `sources` is a mask of wire::Source, and each function checks its own bits.
void hook_cuda(uint32_t sources, const Path& agent, Environment& environment);
void hook_directives(uint32_t sources, const Path& agent, Environment& environment);

void hook_nccl(uint32_t sources, const Path& agent, Environment& environment);

// For a list separated by colons. Nothing happens if it is there already.
void append_to_list(Environment& environment, const char* name, const std::string& item);

// These lists have no way to quote their separators. Says why if it does not fit.
bool fits_in_list(const std::string& library, const char* separators, const char* source);

// For a variable that names one tool. If it names another, that one keeps it, and we say so.
bool take_variable(Environment& environment, const char* name, const Path& library, const char* source);

}  // namespace gpuwhy::collect
