// We start the SDK at the first HIP call, so at exit it is torn down before the program's global objects are.
// Its wrappers for copying and for making a queue then abort, and HSA has to get its own functions back.
#pragma once

#include <iterator>

#include "agent/hip/abi.h"

namespace gpuwhy::agent::hip {

struct HsaFunction {
  void** place;  // null if the table is not as we know it
  void* function;
};

struct HsaFunctions {
  HsaFunction all[std::size(abi::kFatalAfterExit)];
};

// Before the SDK has seen the table.
HsaFunctions read_hsa_table(const void* table);

void restore_at_exit(const HsaFunctions& functions);
void restore_hsa_table();

}  // namespace gpuwhy::agent::hip
