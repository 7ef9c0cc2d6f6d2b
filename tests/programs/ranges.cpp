// A program that does what its arguments say, one step each, as "verb" or "verb:argument". The end-to-end
// tests write their scenarios in these steps.
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <roctx.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <functional>
#include <gpuwhy/gpuwhy.hpp>
#include <iostream>
#include <map>
#include <thread>
#include <vector>

namespace {

struct Api {
  void (*push)(const char*);
  void (*pop)();
  uint64_t (*begin)(const char*);
  void (*end)(uint64_t);
  void (*mark)(const char*);
};

const std::map<std::string, Api> kApis = {
    {"nvtx",
     {[](const char* name) { nvtxRangePushA(name); }, [] { nvtxRangePop(); }, nvtxRangeStartA, nvtxRangeEnd,
      nvtxMarkA}},
    {"roctx",
     {[](const char* name) { roctxRangePushA(name); }, [] { roctxRangePop(); }, roctxRangeStartA,
      roctxRangeStop, roctxMarkA}},
    {"regions", {gpuwhy_region_push, gpuwhy_region_pop, gpuwhy_region_begin, gpuwhy_region_end, gpuwhy_mark}},
};

Api api = kApis.at("nvtx");
std::vector<uint64_t> begun;
char** rest = nullptr;

void repeat(long count, const char* name) {
  for (long i = 0; i < count; ++i) {
    api.push(name);
    api.pop();
  }
}

// All through one buffer, as sprintf in a loop gives.
void distinct_names(long count) {
  char name[32];
  for (long i = 0; i < count; ++i) {
    std::snprintf(name, sizeof name, "name %ld", i);
    repeat(1, name);
  }
}

void in_threads(long count, long ranges_each, bool at_once) {
  std::vector<std::thread> threads;
  for (long i = 0; i < count; ++i) {
    threads.emplace_back(repeat, ranges_each, "in thread");
    if (!at_once) threads.back().join();
  }
  for (std::thread& thread : threads) {
    if (thread.joinable()) thread.join();
  }
}

void in_children(long count) {
  for (long i = 0; i < count; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      api.pop();  // the parent's, if it has one open
      repeat(10, "in child");
      _exit(0);
    }
    int status = 0;
    if (waitpid(child, &status, 0) != child || status != 0) std::abort();
  }
}

void every_nvtx_form() {
  nvtxEventAttributes_t attributes{};
  attributes.version = NVTX_VERSION;
  attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  nvtxRangePushW(L"wide \u00e9\u4e16\U0001F600");
  nvtxRangePop();
  attributes.messageType = NVTX_MESSAGE_TYPE_UNICODE;
  attributes.message.unicode = L"wide attributes";
  nvtxRangePushEx(&attributes);
  nvtxRangePop();

  nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
  attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  attributes.message.registered = nvtxDomainRegisterStringA(domain, "registered");
  nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &attributes));

  // Each domain has a stack of its own, so these overlap.
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = "short";
  nvtxDomainRangePushEx(domain, &attributes);
  nvtxRangePushA("long");
  nvtxDomainRangePop(nvtxDomainCreateA("NCCL"));
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  nvtxRangePop();
  std::printf("%d %d\n", nvtxRangePop(), nvtxRangePushA(nullptr));
  nvtxRangePop();
}

void roctx_results() {
  std::cout << roctxRangePushA("a") << ' ' << roctxRangePushA("b") << ' ' << roctxRangePop() << ' '
            << roctxRangePop() << ' ' << roctxRangePop() << ' ' << roctxRangeStartA("c") << ' '
            << fake_roctx_calls() << std::endl;
}

void print_peak_memory() {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmHWM:")) std::cout << std::stol(line.substr(6)) * 1024 << std::endl;
  }
}

void end_last() {
  api.end(begun.back());
  begun.pop_back();
}

using Text = const std::string&;
const std::map<std::string, std::function<void(Text)>> kSteps = {
    {"use", [](Text name) { api = kApis.at(name); }},
    {"push", [](Text name) { api.push(name.c_str()); }},
    {"pop", [](Text) { api.pop(); }},
    {"range", [](Text name) { repeat(1, name.c_str()); }},
    {"mark", [](Text name) { api.mark(name.c_str()); }},
    {"begin", [](Text name) { begun.push_back(api.begin(name.c_str())); }},
    {"end", [](Text) { end_last(); }},
    {"end-in-thread", [](Text) { std::thread(end_last).join(); }},
    {"repeat", [](Text count) { repeat(std::stol(count), "repeated"); }},
    {"distinct", [](Text count) { distinct_names(std::stol(count)); }},
    {"threads", [](Text count) { in_threads(std::stol(count), 10'000, true); }},
    {"brief-threads", [](Text count) { in_threads(std::stol(count), 1, false); }},
    {"children", [](Text count) { in_children(std::stol(count)); }},
    {"nvtx-forms", [](Text) { every_nvtx_form(); }},
    {"roctx-results", [](Text) { roctx_results(); }},
    {"start", [](Text) { gpuwhy::start(); }},
    {"stop", [](Text) { gpuwhy::stop(); }},
    {"sleep", [](Text ms) { std::this_thread::sleep_for(std::chrono::milliseconds(std::stol(ms))); }},
    {"say", [](Text text) { std::cout << text << std::endl; }},
    {"say-pid", [](Text) { std::cout << getpid() << std::endl; }},
    {"await-line", [](Text) { std::cin.ignore(1000, '\n'); }},
    {"peak-memory", [](Text) { print_peak_memory(); }},
    {"close-all",
     [](Text) {
       for (int descriptor = 0; descriptor < 1024; ++descriptor) close(descriptor);
     }},
    {"range-at-fork", [](Text) { pthread_atfork(nullptr, nullptr, [] { repeat(1, "at fork"); }); }},
    {"pthread-exit", [](Text) { pthread_exit(nullptr); }},
    {"exec", [](Text) { execvp(rest[0], rest); }},
    {"kill", [](Text) { raise(SIGKILL); }},
    {"exit", [](Text status) { std::exit(std::stoi(status)); }},
};

}  // namespace

int main(int /*count*/, char** words) {
  for (rest = words + 1; *rest != nullptr;) {
    const std::string step = *rest++;
    const size_t colon = step.find(':');
    kSteps.at(step.substr(0, colon))(colon == std::string::npos ? "" : step.substr(colon + 1));
  }
}
