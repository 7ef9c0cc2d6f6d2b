#include "agent/core/notices.h"

#include "agent/core/names.h"

namespace gpuwhy::agent {
namespace {

using wire::Head;
using wire::RecordType;

uint32_t last_communicator = 0;

wire::NameId name_or_none(Thread& thread, const char* name) {
  return name != nullptr ? intern_essential(thread, name) : wire::kNoName;
}

}  // namespace

void notice(const char* text) {
  if (Thread* thread = thread_for_any_source()) {
    write(*thread, Head::of(RecordType::notice, intern_essential(*thread, text)));
  }
}

void tally(Thread& thread, wire::Tallied what, int64_t amount, const char* name) {
  write(thread,
        wire::Tally{Head::of(RecordType::tally, name_or_none(thread, name), static_cast<uint32_t>(what)),
                    amount});
}

uint32_t new_communicator_number() {
  return wire::add(last_communicator, 1) + 1;
}

void describe_communicator(Thread& thread, uint32_t number, const char* name, uint64_t id, uint32_t size,
                           uint32_t rank) {
  write(thread, wire::Communicator{Head::of(RecordType::communicator, name_or_none(thread, name), number), id,
                                   size, rank});
}

}  // namespace gpuwhy::agent
