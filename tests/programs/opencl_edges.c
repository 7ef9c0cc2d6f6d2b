/* opencl_edges CASE: what only C can do to an OpenCL tracer. It loads the loader itself, as plug-in hosts do.
 */
#include <CL/cl.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { kMostDevices = 8 };

static void* loader;
static cl_device_id devices[kMostDevices];
static cl_uint device_count;
static cl_context context;

#define CL(function) ((__typeof__(&(function)))dlsym(loader, #function))

static cl_command_queue queue_with_a_copy(cl_bool blocking) {
  static const char bytes[64];
  cl_command_queue queue = CL(clCreateCommandQueue)(context, devices[0], 0, NULL);
  cl_mem buffer = CL(clCreateBuffer)(context, CL_MEM_READ_WRITE, sizeof bytes, NULL, NULL);
  CL(clEnqueueWriteBuffer)(queue, buffer, blocking, 0, sizeof bytes, bytes, 0, NULL, NULL);
  CL(clReleaseMemObject)(buffer);
  return queue;
}

/* This call has two arguments of type cl_int*, and one is an array. */
static void load_binaries(void) {
  const unsigned char* binaries[kMostDevices];
  size_t sizes[kMostDevices];
  cl_int each[kMostDevices] = {99, 99, 99};
  cl_int status = 99;
  for (cl_uint i = 0; i < device_count; ++i) {
    binaries[i] = (const unsigned char*)"no binary, but long enough to be looked at as one";
    sizes[i] = strlen((const char*)binaries[i]);
  }
  CL(clCreateProgramWithBinary)(context, device_count, devices, sizes, binaries, each, &status);
  printf("%d %d %d %d\n", status, each[0], each[1], each[2]);
}

int main(int argc, char** argv) {
  cl_platform_id platform = NULL;
  loader = dlopen("libOpenCL.so.1", RTLD_NOW);
  if (argc != 2 || loader == NULL || CL(clGetPlatformIDs)(1, &platform, NULL) != CL_SUCCESS) return 2;
  CL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, kMostDevices, devices, &device_count);
  if (device_count > kMostDevices) device_count = kMostDevices;
  context = CL(clCreateContext)(NULL, device_count, devices, NULL, NULL, NULL);

  if (strcmp(argv[1], "binaries") == 0) load_binaries();
  if (strcmp(argv[1], "dlclose") == 0) {
    queue_with_a_copy(CL_TRUE);
    dlclose(loader);
    usleep(300000);
  }
  if (strcmp(argv[1], "pthread-exit") == 0) {
    queue_with_a_copy(CL_FALSE);
    pthread_exit(NULL);
  }
  if (strcmp(argv[1], "many-queues") == 0) {
    for (int i = 0; i < 3000; ++i) CL(clReleaseCommandQueue)(queue_with_a_copy(CL_FALSE));
    usleep(300000);
  }
  return 0;
}
