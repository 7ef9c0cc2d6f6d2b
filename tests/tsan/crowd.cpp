// crowd CASE [LIBRARY FUNCTION TEXT]: 16 threads at once in the parts of the agent that threads share. They
// start together, so that they also race to be its first caller, and go on for several periods of its timer.
// They never synchronise with each other, as that would hide races.
#include <CL/cl.h>
#include <dlfcn.h>
#include <gpuwhy/gpuwhy.h>
#include <nvtx3/nvToolsExt.h>
#include <roctx.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>
#include <vector>

extern "C" {
#include "runtimes.h"
}

namespace {

using namespace std::chrono_literals;

constexpr int kThreads = 16;
constexpr auto kRelaxed = std::memory_order_relaxed;

void every_api(long /*round*/) {
  gpuwhy_region_push("outer");
  nvtxRangePushA("nvtx");
  roctxRangePushA("roctx");
  const uint64_t ours = gpuwhy_region_begin("begun");
  nvtxRangeEnd(nvtxRangeStartA("begun"));
  roctxRangeStop(roctxRangeStartA("begun"));
  gpuwhy_mark("mark");
  gpuwhy_region_end(ours);
  nvtxRangePop();  // out of order
  roctxRangePop();
  gpuwhy_region_pop();
}

// Soon more than the table of names holds.
void new_names(long round) {
  const std::string name = "name " + std::to_string(round);
  nvtxRangePushA(name.c_str());
  roctxRangePushA(name.c_str());
  if (round % 64 == 0) std::this_thread::sleep_for(1ms);
  nvtxRangePop();
  roctxRangePop();
}

void domains(long round) {
  nvtxDomainHandle_t domain = nvtxDomainCreateA(("domain " + std::to_string(round % 8)).c_str());
  nvtxEventAttributes_t attributes{};
  attributes.version = NVTX_VERSION;
  attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  attributes.message.registered = nvtxDomainRegisterStringA(domain, "registered");
  nvtxDomainRangePushEx(domain, &attributes);
  nvtxDomainRangePop(domain);
}

void start_and_stop(long round) {
  round % 2 == 0 ? gpuwhy_stop() : gpuwhy_start();
  every_api(round);
}

// Each leaves a range open, and its slot to another.
void brief_threads(long /*round*/) {
  std::thread([] { nvtxRangePushA("brief"); }).join();
}

cl_device_id device = nullptr;
cl_context context = nullptr;

void open_opencl() {
  cl_platform_id platform = nullptr;
  clGetPlatformIDs(1, &platform, nullptr);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
  context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  if (context == nullptr) std::abort();
}

void opencl(long /*round*/) {
  static constexpr char kBytes[64] = {};
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof kBytes, nullptr, nullptr);
  for (int i = 0; i < 10; ++i) {
    clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof kBytes, kBytes, 0, nullptr, nullptr);
  }
  clFinish(queue);
  clReleaseMemObject(buffer);
  clReleaseCommandQueue(queue);
}

void (*stand_in)(const char*) = nullptr;
const char* its_text = nullptr;

void open_stand_in(const char* library, const char* function, const char* text) {
  void* loaded = dlopen(library, RTLD_NOW);
  if (loaded == nullptr) std::abort();
  stand_in = reinterpret_cast<decltype(stand_in)>(dlsym(loaded, function));
  its_text = text;
}

// Any function of a vendor's stand-in that takes one text.
void call_stand_in(long /*round*/) {
  stand_in(its_text);
}

// A race on purpose, of which one side is in the agent: it reads a name that another thread is writing.
void planted_race(long round) {
  static char name[] = "name";
  thread_local const bool is_writer = round == 0;
  if (is_writer) {
    name[0] = round % 2 == 0 ? 'n' : 'N';
  } else {
    gpuwhy_mark(name);
  }
}

const std::map<std::string, void (*)(long)> kCases = {
    {"every-api", every_api},
    {"new-names", new_names},
    {"domains", domains},
    {"start-stop", start_and_stop},
    {"opencl", opencl},
    {"mpi", mpi_round},
    {"nccl", nccl_round},
    {"directives", directives_round},
    {"libgomp", libgomp_round},
    {"call", call_stand_in},
    {"brief-threads", brief_threads},
    {"exit-in-flight", every_api},
    {"planted-race", planted_race},
};

std::atomic<bool> started = false;
std::atomic<bool> finished = false;
std::atomic<long> rounds = 0;

}  // namespace

int main(int count, char** words) {
  constexpr long kLeastRounds = 200;
  const std::string name = count > 1 ? words[1] : "";
  const auto body = kCases.at(name);
  if (name == "opencl") open_opencl();
  open_runtime(name.c_str());
  if (count == 5) open_stand_in(words[2], words[3], words[4]);
  std::vector<std::thread> threads(kThreads);
  for (std::thread& thread : threads) {
    thread = std::thread([body] {
      while (!started.load(kRelaxed)) std::this_thread::yield();
      while (!finished.load(kRelaxed)) body(rounds.fetch_add(1, kRelaxed));
    });
  }
  started.store(true, kRelaxed);
  while (rounds.load(kRelaxed) < kLeastRounds) std::this_thread::sleep_for(10ms);
  std::this_thread::sleep_for(600ms);
  if (name == "exit-in-flight") {
    for (std::thread& thread : threads) thread.detach();
  } else {
    finished.store(true, kRelaxed);
    for (std::thread& thread : threads) thread.join();
  }
}
