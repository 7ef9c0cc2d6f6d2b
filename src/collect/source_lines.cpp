#include "collect/source_lines.h"

namespace gpuwhy::collect {

recording::Renamer source_line_renamer() {
  return {};
}

}  // namespace gpuwhy::collect
