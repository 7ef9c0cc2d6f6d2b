#include "collect/hooks/hooks.h"

namespace gpuwhy::collect {

void hook_hip(uint32_t /*sources*/, const Path& /*agent*/, Environment& /*environment*/) {}

}  // namespace gpuwhy::collect
