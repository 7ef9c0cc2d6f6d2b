#pragma once

#include <cstddef>
#include <functional>

namespace gpuwhy {

// Calls `task(0)` to `task(count - 1)` on the cores that we may use. If tasks throw, the exception of the
// lowest index is rethrown.
void parallel_for(size_t count, const std::function<void(size_t)>& task);

}  // namespace gpuwhy
