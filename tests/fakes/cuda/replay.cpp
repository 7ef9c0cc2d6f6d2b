// usage: cuda_replay SCRIPT. Plays a script to the stand-in driver, each of its threads on a real one.
// Besides what CUPTI records, a script can have: push, pop, wait, fork, profiler, and profiler-first.
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <set>
#include <thread>

#include "driver.h"

namespace {

using replay::Event;

int64_t origin = 0;
std::map<uint64_t, std::vector<const Event*>> work_by_launch;

void wait_until(int64_t ns) {
  std::this_thread::sleep_for(std::chrono::nanoseconds(origin + ns - replay::now_ns(CLOCK_REALTIME)));
}

void start_own_profiler() {
  reinterpret_cast<int (*)()>(dlsym(dlopen(OTHER_PROFILER, RTLD_NOW | RTLD_LOCAL), "InitializeInjection"))();
}

// CUDA fails in the child, but its calls still reach CUPTI.
void fork_a_worker() {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    nvtxMarkA("in the child");
    stand_in::call({.correlation = 1, .graph = 3, .name = "cudaMalloc"}, {}, 0);
    usleep(300'000);
    std::exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  std::printf("child: %d\n", status);
}

void play(const Event& event) {
  if (event.kind == "call") {
    const auto work = work_by_launch.find(event.correlation);
    return stand_in::call(
        event, work != work_by_launch.end() ? work->second : std::span<const Event* const>(), origin);
  }
  if (!std::set<std::string>{"push", "pop", "wait", "fork", "profiler", "fatal"}.contains(event.kind))
    return stand_in::record(event, origin);
  wait_until(event.start);
  if (event.kind == "push") nvtxRangePushA(event.name.c_str());
  if (event.kind == "pop") nvtxRangePop();
  if (event.kind == "fork") fork_a_worker();
  if (event.kind == "profiler") start_own_profiler();
  if (event.kind == "fatal") stand_in::record(event, origin);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  // CUPTI's records point to the names until the very end.
  const std::vector<Event>& events = *new std::vector(replay::read_script(argv[1]));
  std::set<uint64_t> launches;
  int64_t end = 0;
  for (const Event& event : events) {
    end = std::max(end, event.end);
    if (event.kind != "call") continue;
    launches.insert(event.correlation);
    if (std::ranges::count(stand_in::functions(), event.name) == 0)
      stand_in::functions().push_back(event.name);
  }
  std::map<int64_t, std::vector<const Event*>> threads;
  for (const Event& event : events) {
    const bool is_work = event.kind == "kernel" || event.kind == "copy" || event.kind == "fill";
    if (is_work && launches.contains(event.correlation)) {
      work_by_launch[event.correlation].push_back(&event);
    } else {
      threads[event.thread].push_back(&event);
    }
  }
  if (!events.empty() && events[0].kind == "profiler-first") start_own_profiler();
  cuInit(0);

  origin = replay::now_ns(CLOCK_REALTIME);
  const auto play_all = [](const std::vector<const Event*>& own) {
    for (const Event* event : own) play(*event);
  };
  {
    std::vector<std::jthread> others;
    for (const auto& [thread, own] : threads) {
      if (thread != 0) others.emplace_back(play_all, own);
    }
    if (threads.contains(0)) play_all(threads[0]);
  }
  wait_until(end);
  std::puts("done");
}
