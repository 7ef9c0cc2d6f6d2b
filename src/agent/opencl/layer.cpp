#include "agent/opencl/layer.h"

#include "agent/core/libraries.h"
#include "agent/core/settings.h"
#include "agent/opencl/pending.h"

namespace gpuwhy::agent::opencl {

cl_icd_dispatch next;
cl_icd_dispatch hooks;

namespace {

cl_int install(const void* loader, cl_uint offered, const cl_icd_dispatch* beneath, cl_uint* taken,
               const cl_icd_dispatch** ours) {
  if (beneath == nullptr || taken == nullptr || ours == nullptr) return CL_INVALID_VALUE;
  // A second loader in the process (a wheel may bundle one) would have its calls sent to the first's
  // runtimes, so it goes untraced.
  static uint32_t installed = 0;
  if ((settings().sources & wire::kOpenCl) == 0 || !wire::replace(installed, 0U, 1U)) {
    return CL_INVALID_OPERATION;
  }
  // We call through the loader from the timer and at exit.
  keep_loaded(loader);

  *taken = std::min<size_t>(offered, sizeof next / sizeof(void*));
  memcpy(&next, beneath, *taken * sizeof(void*));
  hooks = next;
  install_call_hooks();
  install_queue_hooks();
  install_enqueue_hooks();
  *ours = &hooks;
  return CL_SUCCESS;
}

}  // namespace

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
  return install(__builtin_return_address(0), num_entries, target_dispatch, num_entries_ret,
                 layer_dispatch_ret);
}

// Newer Khronos loaders insist on this form, and may unload the runtimes after clDeinitLayer.
GPUWHY_EXPORT cl_int clInitLayerWithProperties(cl_uint num_entries, const cl_icd_dispatch* target_dispatch,
                                               cl_uint* num_entries_ret,
                                               const cl_icd_dispatch** layer_dispatch_ret,
                                               const cl_ulong* /*properties*/) {
  return install(__builtin_return_address(0), num_entries, target_dispatch, num_entries_ret,
                 layer_dispatch_ret);
}

GPUWHY_EXPORT cl_int clDeinitLayer() {
  finish_collecting();
  return CL_SUCCESS;
}

}  // namespace gpuwhy::agent::opencl
