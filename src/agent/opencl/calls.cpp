// Calls that put no work on a device. Queries and reference counting are not traced: they explain nothing.
#include "agent/opencl/layer.h"
#include "agent/opencl/pending.h"
#include "agent/opencl/queues.h"

namespace gpuwhy::agent::opencl {
namespace {

using wire::CallKind;

template <auto Entry, CallKind Kind, class Result, class... Arguments>
void trace(const char* name, Result (* /*signature*/)(Arguments...)) {
  static const char* call_name = nullptr;
  call_name = name;
  hook(
      Entry, +[](Arguments... arguments) {
        TracedCall call(wire::kOpenCl, call_name);
        cl_int status = CL_SUCCESS;
        const Result result = call.run([&] { return call_with_status(status, next.*Entry, arguments...); });
        call.record(status, Kind);
        return result;
      });
}

cl_int finish(cl_command_queue handle) {
  TracedCall call(wire::kOpenCl, "clFinish");
  const cl_int status = call.run([&] { return next.clFinish(handle); });
  Queue* queue = find_queue(handle);
  call.record(status, CallKind::wait, stream_of(queue));
  collect_in_call(queue, Occasion::after_wait);
  return status;
}

// Null unless they all belong to one.
Queue* queue_of(cl_uint count, const cl_event* events) {
  cl_command_queue common = nullptr;
  for (cl_uint i = 0; events != nullptr && i < count; ++i) {
    cl_command_queue handle = nullptr;
    if (events[i] != nullptr) {
      next.clGetEventInfo(events[i], CL_EVENT_COMMAND_QUEUE, sizeof(void*), &handle, nullptr);
    }
    if (i > 0 && handle != common) return nullptr;
    common = handle;
  }
  return find_queue(common);
}

cl_int wait_for_events(cl_uint count, const cl_event* events) {
  // Asked first: a callback may release the events as soon as they complete.
  Queue* queue = queue_of(count, events);
  TracedCall call(wire::kOpenCl, "clWaitForEvents");
  const cl_int status = call.run([&] { return next.clWaitForEvents(count, events); });
  call.record(status, CallKind::wait, stream_of(queue));
  collect_in_call(queue, Occasion::after_wait);
  return status;
}

}  // namespace

void install_call_hooks() {
#define GPUWHY_TRACE(function, kind) \
  trace<&cl_icd_dispatch::function, CallKind::kind>(#function, next.function)
  GPUWHY_TRACE(clCreateContext, other);
  GPUWHY_TRACE(clCreateContextFromType, other);
  GPUWHY_TRACE(clCreateBuffer, other);
  GPUWHY_TRACE(clCreateBufferWithProperties, other);
  GPUWHY_TRACE(clCreateSubBuffer, other);
  GPUWHY_TRACE(clCreateImage, other);
  GPUWHY_TRACE(clCreateImage2D, other);
  GPUWHY_TRACE(clCreateImage3D, other);
  GPUWHY_TRACE(clCreateImageWithProperties, other);
  GPUWHY_TRACE(clReleaseMemObject, other);
  GPUWHY_TRACE(clSVMAlloc, other);
  GPUWHY_TRACE(clCreateProgramWithSource, other);
  GPUWHY_TRACE(clCreateProgramWithBinary, compile);
  GPUWHY_TRACE(clCreateProgramWithIL, compile);
  GPUWHY_TRACE(clBuildProgram, compile);
  GPUWHY_TRACE(clCompileProgram, compile);
  GPUWHY_TRACE(clLinkProgram, compile);
  GPUWHY_TRACE(clCreateKernel, other);
  GPUWHY_TRACE(clCreateKernelsInProgram, other);
  GPUWHY_TRACE(clSetKernelArg, other);
  GPUWHY_TRACE(clSetKernelArgSVMPointer, other);
  GPUWHY_TRACE(clFlush, other);
  GPUWHY_TRACE(clEnqueueMarker, other);
  GPUWHY_TRACE(clEnqueueMarkerWithWaitList, other);
  GPUWHY_TRACE(clEnqueueBarrier, other);
  GPUWHY_TRACE(clEnqueueBarrierWithWaitList, other);
#undef GPUWHY_TRACE
  hook(&cl_icd_dispatch::clFinish, finish);
  hook(&cl_icd_dispatch::clWaitForEvents, wait_for_events);
}

}  // namespace gpuwhy::agent::opencl
