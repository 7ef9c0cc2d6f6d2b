// RCCL's calls, which the SDK reports from ROCm 6.3 on.
#pragma once

namespace gpuwhy::agent::hip {

// False if this SDK cannot.
bool trace_rccl();

// Once RCCL, whose code is at `library_code`, has handed its functions to the SDK.
void take_over_rccl(const void* library_code);

}  // namespace gpuwhy::agent::hip
