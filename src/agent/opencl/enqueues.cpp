// Calls that put work on a device. Each gets an event, ours if the program wants none.
#include <tuple>

#include "agent/opencl/layer.h"
#include "agent/opencl/pending.h"

namespace gpuwhy::agent::opencl {
namespace {

using wire::Direction;
using wire::WorkKind;

// Asking costs something even when nothing has finished, and an out-of-order queue is asked about everything.
constexpr uint32_t kLaunchesPerCollection = 64;
constexpr uint32_t kOutOfOrderBacklog = 1024;

uint64_t last_correlation = 0;

struct Work {
  WorkKind kind = WorkKind::kernel;
  Direction direction = Direction::unknown;
  int64_t bytes = wire::kUnknownBytes;
  bool blocking = false;
  cl_kernel kernel = nullptr;
  cl_uint dimensions = 0;
  const size_t* global = nullptr;
  const size_t* local = nullptr;
};

Work copy(Direction direction, size_t bytes, cl_bool blocking = CL_FALSE) {
  return {WorkKind::copy, direction, static_cast<int64_t>(bytes), blocking != CL_FALSE};
}

Work fill(size_t bytes) {
  return {WorkKind::fill, Direction::unknown, static_cast<int64_t>(bytes)};
}

constexpr size_t kUnknownSize = static_cast<size_t>(wire::kUnknownBytes);

size_t volume(const size_t* region) {
  return region[0] * region[1] * region[2];
}

size_t image_bytes(cl_mem image, const size_t* region) {
  size_t element = 0;
  const cl_int status = next.clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, sizeof element, &element, nullptr);
  return status == CL_SUCCESS ? volume(region) * element : kUnknownSize;
}

// A map brings data to the host unless it is to be overwritten, and its unmap takes written data back.
struct Mapping {
  const void* address;
  size_t bytes_back;
};
Mapping mappings[251];

Mapping& mapping_at(const void* address) {
  return mappings[reinterpret_cast<uintptr_t>(address) / 64 % std::size(mappings)];
}

Work map(const void* address, cl_map_flags flags, size_t bytes, cl_bool blocking) {
  wire::store(mapping_at(address).bytes_back, flags == CL_MAP_READ ? 0 : bytes);
  wire::store(mapping_at(address).address, address);
  return copy(Direction::d2h, (flags & CL_MAP_WRITE_INVALIDATE_REGION) != 0 ? 0 : bytes, blocking);
}

Work unmap(const void* address) {
  const Mapping& mapping = mapping_at(address);
  return copy(Direction::h2d,
              wire::load(mapping.address) == address ? wire::load(mapping.bytes_back) : kUnknownSize);
}

wire::NameId kernel_name(Thread& thread, cl_kernel kernel) {
  const auto ask = [&](char* name, size_t room) {
    return next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, room, name, nullptr) == CL_SUCCESS;
  };
  char name[512];
  if (ask(name, sizeof name)) return intern_essential(thread, name);
  // SYCL's mangled names can be very long.
  char* long_name = static_cast<char*>(__builtin_alloca(kLongestName));
  return ask(long_name, kLongestName) ? intern_essential(thread, long_name) : wire::kNoName;
}

wire::Launch describe_launch(Thread& thread, const Queue& queue, const char* call_name, const Work& work) {
  const wire::NameId name =
      work.kernel != nullptr ? kernel_name(thread, work.kernel) : intern_essential(thread, call_name);
  wire::Launch launch{.head = wire::Head::of(wire::RecordType::launch, name, queue.stream),
                      .bytes = work.bytes,
                      .device = queue.device,
                      .kind = work.kind,
                      .direction = work.direction};
  for (cl_uint axis = 0; axis < 3 && work.global != nullptr && work.local != nullptr; ++axis) {
    const size_t block = axis < work.dimensions ? std::max<size_t>(work.local[axis], 1) : 1;
    launch.block[axis] = block;
    launch.grid[axis] = axis < work.dimensions ? (work.global[axis] + block - 1) / block : 1;
  }
  return launch;
}

void record_launch(const TracedCall& call, const char* name, Queue& queue, const Work& work, cl_event event) {
  Thread& thread = *call.thread();
  wire::Launch launch = describe_launch(thread, queue, name, work);
  launch.correlation = wire::add(last_correlation, 1) + 1;
  launch.call_start = call.start();
  launch.call_end = call.end();
  call.record(CL_SUCCESS, work.blocking ? wire::CallKind::wait : wire::CallKind::launch, queue.stream,
              launch.correlation);
  // Room first, so that a launch is either recorded and followed to its end, or dropped and counted.
  const bool reserved = reserve(thread, sizeof launch);
  if (reserved && add_pending(queue, event, launch.correlation)) {
    write(thread, launch);
  } else {
    if (reserved) count_over_limit();
    next.clReleaseEvent(event);
  }
  const uint32_t period = queue.in_order || wire::load(queue.in_flight) < kOutOfOrderBacklog
                              ? kLaunchesPerCollection
                              : kOutOfOrderBacklog;
  if (work.blocking || wire::add(queue.launches, 1) % period == period - 1) {
    collect_completions(thread, queue, work.blocking ? Occasion::after_wait : Occasion::enqueuing);
  }
}

// `Describe(result, arguments after the queue...)` gives the Work. It is called only once the runtime has
// accepted the arguments, so it can trust them.
template <auto Entry, class Describe, class Result, class... Arguments>
Result enqueue(const char* name, cl_command_queue handle, Arguments... given) {
  TracedCall call(wire::kOpenCl, name);
  if (call.thread() == nullptr) return (next.*Entry)(handle, given...);
  Queue* queue = find_queue(handle);
  std::tuple<Arguments...> arguments(given...);
  cl_event*& event = std::get<cl_event*>(arguments);
  cl_event our_event = nullptr;
  if (event == nullptr && queue != nullptr) event = &our_event;

  cl_int status = CL_SUCCESS;
  const auto forward = [&](Arguments... all) {
    return call_with_status(status, next.*Entry, handle, all...);
  };
  const Result result = call.run([&] { return std::apply(forward, arguments); });

  if (status != CL_SUCCESS || queue == nullptr || *event == nullptr) {
    call.record(status, wire::CallKind::launch, stream_of(queue));
    if (status == CL_SUCCESS) count_over_limit();
    return result;
  }
  if (event != &our_event) next.clRetainEvent(*event);
  record_launch(call, name, *queue, Describe{}(result, given...), *event);
  wire::Slot& slot = *call.thread()->slot;
  wire::store(slot.own_ticks, slot.own_ticks + (ticks() - call.end()));
  return result;
}

template <auto Entry, class Describe, class Result, class... Arguments>
void trace(const char* name, Result (* /*signature*/)(cl_command_queue, Arguments...), Describe /*unused*/) {
  static const char* call_name = nullptr;
  call_name = name;
  hook(
      Entry, +[](cl_command_queue handle, Arguments... arguments) {
        return enqueue<Entry, Describe, Result>(call_name, handle, arguments...);
      });
}

#define GPUWHY_TRACE(function, ...) trace<&cl_icd_dispatch::function>(#function, next.function, __VA_ARGS__)
using Sizes = const size_t*;

void trace_kernels() {
  GPUWHY_TRACE(clEnqueueNDRangeKernel,
               [](cl_int, cl_kernel kernel, cl_uint dimensions, Sizes, Sizes global, Sizes local, auto...) {
                 return Work{.kernel = kernel, .dimensions = dimensions, .global = global, .local = local};
               });
  GPUWHY_TRACE(clEnqueueTask, [](cl_int, cl_kernel kernel, auto...) { return Work{.kernel = kernel}; });
  GPUWHY_TRACE(clEnqueueNativeKernel, [](auto...) { return Work{}; });
}

void trace_buffers() {
  GPUWHY_TRACE(clEnqueueReadBuffer, [](cl_int, cl_mem, cl_bool blocking, size_t, size_t bytes, auto...) {
    return copy(Direction::d2h, bytes, blocking);
  });
  GPUWHY_TRACE(clEnqueueWriteBuffer, [](cl_int, cl_mem, cl_bool blocking, size_t, size_t bytes, auto...) {
    return copy(Direction::h2d, bytes, blocking);
  });
  GPUWHY_TRACE(clEnqueueCopyBuffer, [](cl_int, cl_mem, cl_mem, size_t, size_t, size_t bytes, auto...) {
    return copy(Direction::d2d, bytes);
  });
  GPUWHY_TRACE(clEnqueueReadBufferRect,
               [](cl_int, cl_mem, cl_bool blocking, Sizes, Sizes, Sizes region, auto...) {
                 return copy(Direction::d2h, volume(region), blocking);
               });
  GPUWHY_TRACE(clEnqueueWriteBufferRect,
               [](cl_int, cl_mem, cl_bool blocking, Sizes, Sizes, Sizes region, auto...) {
                 return copy(Direction::h2d, volume(region), blocking);
               });
  GPUWHY_TRACE(clEnqueueCopyBufferRect, [](cl_int, cl_mem, cl_mem, Sizes, Sizes, Sizes region, auto...) {
    return copy(Direction::d2d, volume(region));
  });
  GPUWHY_TRACE(clEnqueueFillBuffer, [](cl_int, cl_mem, const void*, size_t, size_t, size_t bytes, auto...) {
    return fill(bytes);
  });
  GPUWHY_TRACE(clEnqueueMapBuffer,
               [](void* address, cl_mem, cl_bool blocking, cl_map_flags flags, size_t, size_t bytes,
                  auto...) { return map(address, flags, bytes, blocking); });
  GPUWHY_TRACE(clEnqueueUnmapMemObject,
               [](cl_int, cl_mem, void* address, auto...) { return unmap(address); });
  GPUWHY_TRACE(clEnqueueMigrateMemObjects,
               [](cl_int, cl_uint, const cl_mem*, cl_mem_migration_flags flags, auto...) {
                 return copy((flags & CL_MIGRATE_MEM_OBJECT_HOST) != 0 ? Direction::d2h : Direction::unknown,
                             kUnknownSize);
               });
}

void trace_images() {
  GPUWHY_TRACE(clEnqueueReadImage, [](cl_int, cl_mem image, cl_bool blocking, Sizes, Sizes region, auto...) {
    return copy(Direction::d2h, image_bytes(image, region), blocking);
  });
  GPUWHY_TRACE(clEnqueueWriteImage, [](cl_int, cl_mem image, cl_bool blocking, Sizes, Sizes region, auto...) {
    return copy(Direction::h2d, image_bytes(image, region), blocking);
  });
  GPUWHY_TRACE(clEnqueueCopyImage, [](cl_int, cl_mem image, cl_mem, Sizes, Sizes, Sizes region, auto...) {
    return copy(Direction::d2d, image_bytes(image, region));
  });
  GPUWHY_TRACE(clEnqueueCopyImageToBuffer, [](cl_int, cl_mem image, cl_mem, Sizes, Sizes region, auto...) {
    return copy(Direction::d2d, image_bytes(image, region));
  });
  GPUWHY_TRACE(clEnqueueCopyBufferToImage,
               [](cl_int, cl_mem, cl_mem image, size_t, Sizes, Sizes region, auto...) {
                 return copy(Direction::d2d, image_bytes(image, region));
               });
  GPUWHY_TRACE(clEnqueueFillImage, [](cl_int, cl_mem image, const void*, Sizes, Sizes region, auto...) {
    return fill(image_bytes(image, region));
  });
  GPUWHY_TRACE(clEnqueueMapImage,
               [](void* address, cl_mem image, cl_bool blocking, cl_map_flags flags, Sizes, Sizes region,
                  auto...) { return map(address, flags, image_bytes(image, region), blocking); });
}

// Shared virtual memory does not tell where an address lives.
void trace_shared_memory() {
  GPUWHY_TRACE(clEnqueueSVMMemcpy, [](cl_int, cl_bool blocking, void*, const void*, size_t bytes, auto...) {
    return copy(Direction::unknown, bytes, blocking);
  });
  GPUWHY_TRACE(clEnqueueSVMMemFill,
               [](cl_int, void*, const void*, size_t, size_t bytes, auto...) { return fill(bytes); });
  GPUWHY_TRACE(clEnqueueSVMMap, [](cl_int, cl_bool blocking, cl_map_flags flags, void* address, size_t bytes,
                                   auto...) { return map(address, flags, bytes, blocking); });
  GPUWHY_TRACE(clEnqueueSVMUnmap, [](cl_int, void* address, auto...) { return unmap(address); });
  GPUWHY_TRACE(clEnqueueSVMMigrateMem, [](auto...) { return copy(Direction::unknown, kUnknownSize); });
}

#undef GPUWHY_TRACE

}  // namespace

void install_enqueue_hooks() {
  trace_kernels();
  trace_buffers();
  trace_images();
  trace_shared_memory();
}

}  // namespace gpuwhy::agent::opencl
