#pragma once

#include <cstdint>

namespace gpuwhy::agent::cuda {

// Beforehand, because the timer must not wait for the dynamic loader's lock.
void find_device_queries();

// Both give an index into the process's devices, or kNoDevice.
uint16_t device_by_ordinal(uint32_t ordinal);
uint16_t device_of_context(void* context, uint32_t uid);

// Asks the driver, which is not allowed inside CUPTI's callbacks. So this is for the timer.
void describe_new_devices();

}  // namespace gpuwhy::agent::cuda
