#include "agent/opencl/layer.h"

#include "agent/core/settings.h"

namespace gpuwhy::agent::opencl {

cl_icd_dispatch next;
cl_icd_dispatch hooks;

GPUWHY_EXPORT cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void* param_value,
                                    size_t* param_value_size_ret) {
  constexpr cl_layer_api_version kVersion = CL_LAYER_API_VERSION_100;
  constexpr cl_layer_info kLayerName = 0x4241;
  constexpr char kName[] = "gpuwhy";
  if (param_name != CL_LAYER_API_VERSION && param_name != kLayerName) return CL_INVALID_VALUE;
  const void* answer = param_name == kLayerName ? static_cast<const void*>(kName) : &kVersion;
  const size_t bytes = param_name == kLayerName ? sizeof kName : sizeof kVersion;
  if (param_value != nullptr) {
    if (param_value_size < bytes) return CL_INVALID_VALUE;
    memcpy(param_value, answer, bytes);
  }
  if (param_value_size_ret != nullptr) *param_value_size_ret = bytes;
  return CL_SUCCESS;
}

GPUWHY_EXPORT cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch* target_dispatch,
                                 cl_uint* num_entries_ret, const cl_icd_dispatch** layer_dispatch_ret) {
  if (target_dispatch == nullptr || num_entries_ret == nullptr || layer_dispatch_ret == nullptr) {
    return CL_INVALID_VALUE;
  }
  // A second loader in the process (a wheel may bundle one) would have its calls sent to the first's
  // runtimes, so it goes untraced.
  static uint32_t installed = 0;
  if ((settings().sources & wire::kOpenCl) == 0 || !wire::replace(installed, 0U, 1U))
    return CL_INVALID_OPERATION;

  const size_t entries = std::min<size_t>(num_entries, sizeof next / sizeof(void*));
  memcpy(&next, target_dispatch, entries * sizeof(void*));
  hooks = next;
  install_call_hooks();
  install_queue_hooks();
  install_enqueue_hooks();
  *num_entries_ret = entries;
  *layer_dispatch_ret = &hooks;
  return CL_SUCCESS;
}

}  // namespace gpuwhy::agent::opencl
