#include "agent/opencl/queues.h"

#include "agent/opencl/devices.h"
#include "agent/opencl/pending.h"

namespace gpuwhy::agent::opencl {
namespace {

constexpr uint32_t kMostQueues = 1024;

Queue queues[kMostQueues];
uint32_t queues_used = 0;
uint32_t last_stream = 0;
uint32_t table_lock = 0;

// A runtime's queues and events do not survive a fork.
void forget_queues() {
  std::fill(queues, queues + queues_used, Queue{});
  queues_used = 0;
  table_lock = 0;
  forget_pending();
  forget_devices();
}

void add_queue(cl_command_queue handle, cl_device_id device, cl_command_queue_properties asked_for,
               std::span<const cl_queue_properties> properties) {
  const KeepErrno keep;
  // Released queues keep their entries until their work is collected.
  for (Queue& queue : all_queues()) {
    if (wire::load(queue.handle) == nullptr && wire::load(queue.in_flight) > 0) {
      collect_in_call(&queue, Occasion::timer);
    }
  }
  const Locked locked(table_lock);
  call_after_fork(forget_queues);
  if (Queue* stale = find_queue(handle)) wire::store(stale->handle, nullptr);
  const auto is_free = [](const Queue& queue) {
    return wire::load(queue.handle) == nullptr && wire::load(queue.in_flight) == 0;
  };
  Queue* queue = std::find_if(queues, queues + kMostQueues, is_free);
  const uint16_t index = device_index(device);
  if (queue == queues + kMostQueues || index == wire::kMostDevices) return;
  queue->references = 1;
  queue->stream = ++last_stream;
  queue->device = index;
  queue->in_order = (asked_for & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) == 0;
  queue->hides_profiling = (asked_for & CL_QUEUE_PROFILING_ENABLE) == 0;
  queue->property_count = properties.size();
  std::copy(properties.begin(), properties.end(), queue->properties);
  wire::store(queue->handle, handle);
  wire::store(queues_used, std::max<uint32_t>(queues_used, queue - queues + 1));
  start_collecting();
}

// `create(with profiling, status)` makes the queue. If the runtime refuses ours, the program gets its own.
template <class Create>
cl_command_queue create_traced(const char* name, cl_device_id device, cl_command_queue_properties asked_for,
                               std::span<const cl_queue_properties> properties, cl_int* status_out,
                               Create create) {
  TracedCall call(wire::kOpenCl, name);
  cl_int status = CL_SUCCESS;
  bool profiled = thread_for(wire::kOpenCl) != nullptr && (asked_for & CL_QUEUE_ON_DEVICE) == 0;
  cl_command_queue handle = call.run([&] {
    cl_command_queue made = profiled ? create(true, status) : nullptr;
    profiled = made != nullptr;
    return profiled ? made : create(false, status);
  });
  call.record(status, wire::CallKind::other);
  if (profiled) add_queue(handle, device, asked_for, properties);
  if (status_out != nullptr) *status_out = status;
  return handle;
}

cl_command_queue create_queue(cl_context context, cl_device_id device, cl_command_queue_properties flags,
                              cl_int* status_out) {
  return create_traced("clCreateCommandQueue", device, flags, {}, status_out,
                       [&](bool profile, cl_int& status) {
                         return next.clCreateCommandQueue(
                             context, device, profile ? flags | CL_QUEUE_PROFILING_ENABLE : flags, &status);
                       });
}

cl_command_queue create_queue_with_properties(cl_context context, cl_device_id device,
                                              const cl_queue_properties* given, cl_int* status_out) {
  cl_queue_properties ours[Queue::kMostProperties + 2] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE};
  cl_command_queue_properties flags = 0;
  size_t count = 0;
  for (size_t used = 2; given != nullptr && given[count] != 0; count += 2) {
    if (count + 2 >= Queue::kMostProperties) {
      return next.clCreateCommandQueueWithProperties(context, device, given, status_out);
    }
    if (given[count] == CL_QUEUE_PROPERTIES) {
      flags = given[count + 1];
      ours[1] |= flags;
    } else {
      ours[used++] = given[count];
      ours[used++] = given[count + 1];
    }
  }
  return create_traced(
      "clCreateCommandQueueWithProperties", device, flags, {given, given != nullptr ? count + 1 : 0},
      status_out, [&](bool profile, cl_int& status) {
        return next.clCreateCommandQueueWithProperties(context, device, profile ? ours : given, &status);
      });
}

cl_int retain_queue(cl_command_queue handle) {
  if (Queue* queue = find_queue(handle)) wire::add(queue->references, 1);
  return next.clRetainCommandQueue(handle);
}

cl_int release_queue(cl_command_queue handle) {
  Queue* queue = find_queue(handle);
  if (queue != nullptr && wire::add(queue->references, -1) == 1) {
    collect_in_call(queue, Occasion::last_chance);
    wire::store(queue->handle, nullptr);
  }
  return next.clReleaseCommandQueue(handle);
}

cl_int get_queue_info(cl_command_queue handle, cl_command_queue_info what, size_t room, void* value,
                      size_t* size) {
  const Queue* queue = find_queue(handle);
  // Only a runtime that knows the question may be answered for.
  if (queue != nullptr && what == CL_QUEUE_PROPERTIES_ARRAY &&
      next.clGetCommandQueueInfo(handle, what, 0, nullptr, nullptr) == CL_SUCCESS) {
    const size_t bytes = queue->property_count * sizeof(cl_queue_properties);
    if (value != nullptr && room < bytes) return CL_INVALID_VALUE;
    if (value != nullptr) memcpy(value, queue->properties, bytes);
    if (size != nullptr) *size = bytes;
    return CL_SUCCESS;
  }
  const cl_int status = next.clGetCommandQueueInfo(handle, what, room, value, size);
  if (status == CL_SUCCESS && what == CL_QUEUE_PROPERTIES && value != nullptr && queue != nullptr &&
      queue->hides_profiling) {
    *static_cast<cl_command_queue_properties*>(value) &=
        ~cl_command_queue_properties{CL_QUEUE_PROFILING_ENABLE};
  }
  return status;
}

cl_int get_profiling_info(cl_event event, cl_profiling_info what, size_t room, void* value, size_t* size) {
  cl_command_queue handle = nullptr;
  if (event != nullptr) next.clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(void*), &handle, nullptr);
  const Queue* queue = find_queue(handle);
  if (queue != nullptr && queue->hides_profiling) return CL_PROFILING_INFO_NOT_AVAILABLE;
  return next.clGetEventProfilingInfo(event, what, room, value, size);
}

}  // namespace

std::span<Queue> all_queues() {
  return {queues, wire::load(queues_used)};
}

Queue* find_queue(cl_command_queue handle) {
  if (handle == nullptr) return nullptr;
  for (Queue& queue : all_queues()) {
    if (wire::load(queue.handle) == handle) return &queue;
  }
  return nullptr;
}

void install_queue_hooks() {
  hook(&cl_icd_dispatch::clCreateCommandQueue, create_queue);
  hook(&cl_icd_dispatch::clCreateCommandQueueWithProperties, create_queue_with_properties);
  hook(&cl_icd_dispatch::clRetainCommandQueue, retain_queue);
  hook(&cl_icd_dispatch::clReleaseCommandQueue, release_queue);
  hook(&cl_icd_dispatch::clGetCommandQueueInfo, get_queue_info);
  hook(&cl_icd_dispatch::clGetEventProfilingInfo, get_profiling_info);
}

}  // namespace gpuwhy::agent::opencl
