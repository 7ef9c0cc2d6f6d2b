#include "agent/mpi/error_handlers.h"

#include <utility>

#include "agent/core/notices.h"

namespace gpuwhy::agent::mpi {

__thread uint32_t errors_handled = 0;
bool errors_may_be_hidden = false;

namespace {

constexpr size_t kMostHandlers = 32;

Word handlers[kMostHandlers];

// No binding's handler gets more than four arguments.
template <size_t Index>
void watch(Word object, Word code, Word text, Word more) {
  ++errors_handled;
  reinterpret_cast<void (*)(Word, Word, ...)>(wire::load(handlers[Index]))(object, code, text, more);
}

template <size_t... Index>
Word watcher(size_t index, std::index_sequence<Index...> /*unused*/) {
  Word found = 0;
  ((found = index == Index ? reinterpret_cast<Word>(watch<Index>) : found), ...);
  return found;
}

}  // namespace

Word watched(Word handler) {
  for (size_t index = 0; index < kMostHandlers && handler != 0; ++index) {
    const Word ours = watcher(index, std::make_index_sequence<kMostHandlers>());
    // It is ours already if it comes back through a site's wrapper.
    if (handler == ours || wire::replace(handlers[index], Word{0}, handler) ||
        wire::load(handlers[index]) == handler) {
      return ours;
    }
  }
  if (handler != 0 && wire::replace(errors_may_be_hidden, false, true)) {
    notice(
        "later MPI calls have no bytes, peers or communicators, because the program has more than 32 "
        "different "
        "error handlers; let them share a function");
  }
  return handler;
}

}  // namespace gpuwhy::agent::mpi
