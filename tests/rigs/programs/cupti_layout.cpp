// Compiles only if our declarations agree with NVIDIA's. versioned.h is written by the test: it names
// that version's newest records, and checks each entry of kParameters.
#include <cupti.h>

#include <type_traits>

#include "agent/cuda/cupti.h"

using namespace gpuwhy::agent::cuda;

#define SAME(ours, theirs) static_assert(static_cast<long>(ours) == static_cast<long>(theirs));
#define AT(Ours, ours, Theirs, theirs) SAME(offsetof(Ours, ours), offsetof(Theirs, theirs))
#define MEMBER(Ours, ours, Theirs, theirs) \
  AT(Ours, ours, Theirs, theirs) SAME(sizeof(Ours::ours), sizeof(Theirs::theirs))

#include "versioned.h"

SAME(kSuccess, CUPTI_SUCCESS)
SAME(kInvalidDevice, CUPTI_ERROR_INVALID_DEVICE)
SAME(kNotInitialized, CUPTI_ERROR_NOT_INITIALIZED)
SAME(kMultipleSubscribers, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED)
static_assert(CUPTI_API_VERSION >= kOldestVersion && CUPTI_API_VERSION < kFirstUnknownVersion);
SAME(kDriverApi, CUPTI_CB_DOMAIN_DRIVER_API)
SAME(kRuntimeApi, CUPTI_CB_DOMAIN_RUNTIME_API)
SAME(kResource, CUPTI_CB_DOMAIN_RESOURCE)
SAME(kContextCreated, CUPTI_CBID_RESOURCE_CONTEXT_CREATED)
SAME(kApiEnter, CUPTI_API_ENTER)
SAME(kFlushForced, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)
SAME(kDefaultThreadIds, CUPTI_ACTIVITY_THREAD_ID_TYPE_DEFAULT)
SAME(kSystemThreadIds, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM)
SAME(kMemcpy, CUPTI_ACTIVITY_KIND_MEMCPY)
SAME(kMemset, CUPTI_ACTIVITY_KIND_MEMSET)
SAME(kConcurrentKernel, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
SAME(kOverhead, CUPTI_ACTIVITY_KIND_OVERHEAD)
SAME(kPeerMemcpy, CUPTI_ACTIVITY_KIND_MEMCPY2)
SAME(kUnifiedMemoryCounter, CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER)
SAME(kPageable, CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE)
SAME(kObjectThread, CUPTI_ACTIVITY_OBJECT_THREAD)
SAME(kDriverCompiler, CUPTI_ACTIVITY_OVERHEAD_DRIVER_COMPILER)
SAME(kInstrumentation, CUPTI_ACTIVITY_OVERHEAD_CUPTI_INSTRUMENTATION)
SAME(kTracerResource, CUPTI_ACTIVITY_OVERHEAD_CUPTI_RESOURCE)
SAME(kAllDevices, CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES)
SAME(kHtoD, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD)
SAME(kDtoH, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH)
SAME(kHtoA, CUPTI_ACTIVITY_MEMCPY_KIND_HTOA)
SAME(kAtoH, CUPTI_ACTIVITY_MEMCPY_KIND_ATOH)
SAME(kAtoA, CUPTI_ACTIVITY_MEMCPY_KIND_ATOA)
SAME(kAtoD, CUPTI_ACTIVITY_MEMCPY_KIND_ATOD)
SAME(kDtoA, CUPTI_ACTIVITY_MEMCPY_KIND_DTOA)
SAME(kDtoD, CUPTI_ACTIVITY_MEMCPY_KIND_DTOD)
SAME(kHtoH, CUPTI_ACTIVITY_MEMCPY_KIND_HTOH)
SAME(kPtoP, CUPTI_ACTIVITY_MEMCPY_KIND_PTOP)
SAME(kBytesHtoD, CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD)
SAME(kBytesDtoH, CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH)
SAME(kBytesDtoD, CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD)
SAME(kCpuFault, CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT)
SAME(kGpuFault, CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT)
SAME(kThrashing, CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_THRASHING)

MEMBER(CallbackData, site, CUpti_CallbackData, callbackSite)
MEMBER(CallbackData, parameters, CUpti_CallbackData, functionParams)
MEMBER(CallbackData, return_value, CUpti_CallbackData, functionReturnValue)
MEMBER(CallbackData, symbol_name, CUpti_CallbackData, symbolName)
MEMBER(CallbackData, context, CUpti_CallbackData, context)
MEMBER(CallbackData, context_uid, CUpti_CallbackData, contextUid)
MEMBER(CallbackData, correlation, CUpti_CallbackData, correlationId)

MEMBER(KernelRecord, registers, Kernel, registersPerThread)
MEMBER(KernelRecord, start, Kernel, start)
MEMBER(KernelRecord, end, Kernel, end)
MEMBER(KernelRecord, device, Kernel, deviceId)
MEMBER(KernelRecord, stream, Kernel, streamId)
AT(KernelRecord, grid, Kernel, gridX)
AT(KernelRecord, block, Kernel, blockX)
MEMBER(KernelRecord, static_shared_bytes, Kernel, staticSharedMemory)
MEMBER(KernelRecord, dynamic_shared_bytes, Kernel, dynamicSharedMemory)
MEMBER(KernelRecord, correlation, Kernel, correlationId)
MEMBER(KernelRecord, name, Kernel, name)
MEMBER(KernelRecord, graph, Kernel, graphId)

MEMBER(CopyRecord, copy_kind, Memcpy, copyKind)
MEMBER(CopyRecord, source_kind, Memcpy, srcKind)
MEMBER(CopyRecord, destination_kind, Memcpy, dstKind)
MEMBER(CopyRecord, bytes, Memcpy, bytes)
MEMBER(CopyRecord, start, Memcpy, start)
MEMBER(CopyRecord, end, Memcpy, end)
MEMBER(CopyRecord, device, Memcpy, deviceId)
MEMBER(CopyRecord, stream, Memcpy, streamId)
MEMBER(CopyRecord, correlation, Memcpy, correlationId)
MEMBER(CopyRecord, graph, Memcpy, graphId)

MEMBER(CopyRecord, bytes, Memset, bytes)
MEMBER(CopyRecord, start, Memset, start)
MEMBER(CopyRecord, end, Memset, end)
MEMBER(CopyRecord, device, Memset, deviceId)
MEMBER(CopyRecord, stream, Memset, streamId)
MEMBER(CopyRecord, correlation, Memset, correlationId)
MEMBER(CopyRecord, graph, Memset, graphId)

MEMBER(CopyRecord, source_kind, MemcpyPtoP, srcKind)
MEMBER(CopyRecord, destination_kind, MemcpyPtoP, dstKind)
MEMBER(CopyRecord, bytes, MemcpyPtoP, bytes)
MEMBER(CopyRecord, start, MemcpyPtoP, start)
MEMBER(CopyRecord, end, MemcpyPtoP, end)
MEMBER(CopyRecord, device, MemcpyPtoP, deviceId)
MEMBER(CopyRecord, stream, MemcpyPtoP, streamId)
MEMBER(CopyRecord, peer_correlation, MemcpyPtoP, correlationId)
MEMBER(CopyRecord, peer_graph, MemcpyPtoP, graphId)

MEMBER(OverheadRecord, overhead_kind, Overhead, overheadKind)
MEMBER(OverheadRecord, object_kind, Overhead, objectKind)
AT(OverheadRecord, thread, Overhead, objectId.pt.threadId)
MEMBER(OverheadRecord, start, Overhead, start)
MEMBER(OverheadRecord, end, Overhead, end)

MEMBER(CounterRecord, counter_kind, UnifiedMemoryCounter, counterKind)
MEMBER(CounterRecord, value, UnifiedMemoryCounter, value)
MEMBER(CounterRecord, start, UnifiedMemoryCounter, start)
MEMBER(CounterRecord, end, UnifiedMemoryCounter, end)
MEMBER(CounterRecord, source, UnifiedMemoryCounter, srcId)
MEMBER(CounterRecord, destination, UnifiedMemoryCounter, dstId)

MEMBER(CounterConfiguration, scope, CUpti_ActivityUnifiedMemoryCounterConfig, scope)
MEMBER(CounterConfiguration, kind, CUpti_ActivityUnifiedMemoryCounterConfig, kind)
MEMBER(CounterConfiguration, device, CUpti_ActivityUnifiedMemoryCounterConfig, deviceId)
MEMBER(CounterConfiguration, enable, CUpti_ActivityUnifiedMemoryCounterConfig, enable)

SAME(sizeof(CounterConfiguration), sizeof(CUpti_ActivityUnifiedMemoryCounterConfig))

#if CUPTI_API_VERSION >= 24
SAME(kState, CUPTI_CB_DOMAIN_STATE)
SAME(kFatalError, CUPTI_CBID_STATE_FATAL_ERROR)
AT(StateData, result, CUpti_StateData, notification.result)
SAME(kModuleLoading, CUPTI_ACTIVITY_OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING)
SAME(kLazyLoading, CUPTI_ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING)
SAME(kCommandBufferFull, CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL)
SAME(kBufferRequest, CUPTI_ACTIVITY_OVERHEAD_ACTIVITY_BUFFER_REQUEST)
#endif

// The same number of parameters, each as wide and each a pointer or not.
template <class A, class... As, class B, class... Bs>
constexpr bool alike(A (*)(As...), B (*)(Bs...)) {
  return sizeof(A) == sizeof(B) &&
         ((sizeof(As) == sizeof(Bs) && std::is_pointer_v<As> == std::is_pointer_v<Bs>)&&...);
}
#define FUNCTION(name) static_assert(alike(decltype(Cupti::name){}, cupti##name));
FUNCTION(GetVersion)
FUNCTION(GetResultString)
FUNCTION(GetTimestamp)
FUNCTION(GetCallbackName)
FUNCTION(GetDeviceId)
FUNCTION(Subscribe)
FUNCTION(Unsubscribe)
FUNCTION(EnableCallback)
FUNCTION(SetThreadIdType)
FUNCTION(ActivityRegisterCallbacks)
FUNCTION(ActivityEnable)
FUNCTION(ActivityDisable)
FUNCTION(ActivityConfigureUnifiedMemoryCounter)
FUNCTION(ActivityFlushAll)
FUNCTION(ActivityGetNextRecord)
FUNCTION(ActivityGetNumDroppedRecords)
static_assert(alike(Callback{}, CUpti_CallbackFunc{}));
static_assert(alike(BufferRequested{}, CUpti_BuffersCallbackRequestFunc{}));
static_assert(alike(BufferCompleted{}, CUpti_BuffersCallbackCompleteFunc{}));

#if CUPTI_API_VERSION >= 130000
FUNCTION(Subscribe_v2)
MEMBER(SubscriberParameters, name, CUpti_SubscriberParams, subscriberName)
MEMBER(SubscriberParameters, rival_name, CUpti_SubscriberParams, oldSubscriberName)
MEMBER(SubscriberParameters, rival_name_bytes, CUpti_SubscriberParams, oldSubscriberSize)
#endif
