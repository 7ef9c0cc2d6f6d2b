// stalls CASE...: host work with known causes. The tests find the lines that they expect by the comments.
#include <fcntl.h>
#include <gpuwhy/gpuwhy.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "opencl.h"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kStall = 100ms;
constexpr int kSteps = 3;

void require(bool condition, const char* what) {
  if (condition) return;
  std::perror(what);
  std::_Exit(1);
}

// Its time is spent in the standard library's templates, the C library and the vDSO.
[[gnu::noinline]] void smooth(Clock::duration length) {  // smooth
  std::vector<unsigned> cells(200);
  for (const auto end = Clock::now() + length; Clock::now() < end;) {
    for (unsigned& cell : cells) cell = cell * 1664525 + (&cell - cells.data());
    std::sort(cells.begin(), cells.end());
  }
}

// Leaves return addresses behind, in what then becomes the buffer of load_batch.
[[gnu::noinline]] int descend(int depth) {
  const volatile int here = depth;
  return depth == 0 ? 0 : descend(depth - 1) + here;
}

[[gnu::noinline]] void load_batch(const std::string& name) {
  char buffer[2048];
  const int file = open(name.c_str(), O_RDWR);
  require(read(file, buffer, sizeof buffer) == 1, "read");  // load_batch
  close(file);
}

// Blocks inside a template, so that its name is found only by going up through that frame.
[[gnu::noinline]] void doze() {
  descend(100);
  std::this_thread::sleep_for(kStall);  // doze
  descend(1);
}

void read_slow_file(int step) {
  const std::string name = "shard_" + std::to_string(step) + ".bin";
  require(mkfifo(name.c_str(), S_IRWXU) == 0, "mkfifo");
  std::thread storage([&] {
    std::this_thread::sleep_for(kStall);
    const int file = open(name.c_str(), O_WRONLY);
    require(write(file, "x", 1) == 1, "write");
    close(file);
  });
  descend(100);
  load_batch(name);
  storage.join();
  unlink(name.c_str());
}

template <class Stall>
void between_kernels(Stall stall) {
  const Device device = pick_device();
  cl_context context = clCreateContext(nullptr, 1, &device.id, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueue(context, device.id, 0, nullptr);
  cl_kernel kernel = build_kernel(context, device, "kernel void nothing() {}", "nothing");
  for (int step = 0; step <= kSteps; ++step) {
    if (step > 0) stall(step);
    const size_t one = 1;
    check(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &one, &one, 0, nullptr, nullptr), "launch");
    check(clFinish(queue), "clFinish");
  }
}

[[gnu::noinline]] void bystander() {
  require(usleep(400'000) == 0, "usleep");
}

[[gnu::noinline]] void worker() {
  gpuwhy_mark("worker");
  require(usleep(400'000) == 0, "usleep");  // worker
}

void threads() {
  gpuwhy_mark("main");
  std::vector<std::thread> all;
  all.emplace_back(bystander);
  for (int count = 0; count < 8; ++count) all.emplace_back(worker);
  for (std::thread& thread : all) thread.join();  // join
}

std::atomic<int> signals = 0;

// epoll_wait fails with EINTR after any stop, even one without a signal.
void watchful() {
  for (int number = 1; number < NSIG; ++number) signal(number, [](int) { ++signals; });
  const int events = epoll_create1(0);
  for (int round = 0; round < 250; ++round) {
    epoll_event event{};
    require(epoll_wait(events, &event, 1, 1) == 0, "epoll_wait");
    smooth(1ms);
  }
  require(signals == 0, "a signal came");
}

// Real-time signals queue, so each has to arrive.
void signalled() {
  signal(SIGRTMIN, [](int) { ++signals; });
  int sent = 0;
  for (const auto end = Clock::now() + 400ms; Clock::now() < end; ++sent) raise(SIGRTMIN);
  require(signals == sent, "a signal was lost or doubled");
}

}  // namespace

int main(int argc, char** argv) {
  for (const std::string& name : std::vector<std::string>(argv + 1, argv + argc)) {
    if (name == "gpu") {
      between_kernels([](int step) {
        smooth(kStall);
        read_slow_file(step);
        doze();
      });
    }
    if (name == "attach") gpuwhy_mark("attach");
    if (name == "start") gpuwhy_start();
    if (name == "stop") gpuwhy_stop();
    if (name == "smooth") smooth(kSteps * kStall);
    for (int step = 0; step < kSteps; ++step) {
      if (name == "read") read_slow_file(step);
      if (name == "doze") doze();
    }
    if (name == "threads") threads();
    if (name == "watchful") watchful();
    if (name == "signalled") signalled();
  }
}
