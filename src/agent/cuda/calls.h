// Runtime and driver calls, by callback. CUPTI's own records of them come too late to show a hang, and can be
// chosen one by one only since CUDA 12.5.
#pragma once

#include "agent/cuda/abi.h"

namespace gpuwhy::agent::cuda {

void enable_calls(void* subscriber);
void on_call(Domain domain, uint32_t id, const CallbackData& data);

// The correlation of the last kernel that was launched; 0 if none.
uint32_t last_kernel_launch();

}  // namespace gpuwhy::agent::cuda
