#include "model/process.h"

namespace gpuwhy::model {

const char* name_of(Status status) {
  switch (status) {
    case Status::running:
      return "running";
    case Status::exited:
      return "exited";
    case Status::signaled:
      return "signaled";
    case Status::imported:
      return "imported";
    case Status::lost:
      break;
  }
  return "lost";
}

void Process::clear_rows() {
  strings = {};
  ranges.clear();
  calls.clear();
  work.clear();
}

}  // namespace gpuwhy::model
