// Built as a file of device code alone, for the case `module` to load.
#include "spin.h"

extern "C" __global__ void from_module(Duration duration) {
  spin(duration);
}
