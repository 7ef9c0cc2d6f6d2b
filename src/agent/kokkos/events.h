#pragma once

#include "agent/kokkos/abi.h"

namespace gpuwhy::agent::kokkos {

extern const EventSet kEvents;

}  // namespace gpuwhy::agent::kokkos
