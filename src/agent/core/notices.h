// What the report should know besides events. These are written whether recording is on or not.
#pragma once

#include "agent/core/thread.h"

namespace gpuwhy::agent {

// A warning in the report, once however many processes give the same text. It names the cause and the next
// step, begins in lower case and has no full stop. Attaches, but does not count any source as used.
void notice(const char* text);
inline void notice(const Text& text) {
  notice(text.c_str());
}

// `name` is for Tallied::named.
void tally(Thread& thread, wire::Tallied what, int64_t amount, const char* name = nullptr);

// A number for Exchange::communicator, which no other source uses.
uint32_t new_communicator_number();

// `name` may be null.
void describe_communicator(Thread& thread, uint32_t number, const char* name, uint64_t id, uint32_t size,
                           uint32_t rank);

}  // namespace gpuwhy::agent
