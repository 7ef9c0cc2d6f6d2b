#pragma once

#include "agent/openmp/abi.h"

namespace gpuwhy::agent::openmp {

// False if the runtime will not tell of target constructs.
bool set_callbacks(SetCallback set);

}  // namespace gpuwhy::agent::openmp
