#pragma once

namespace gpuwhy::agent::openmp {

// What came of the runtime's search for a tool.
enum Start : int { kNotAsked, kNoOffloadYet, kAnswered };

Start how_it_started();

}  // namespace gpuwhy::agent::openmp
