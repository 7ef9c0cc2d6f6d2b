#include "base/system.h"

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <random>
#include <vector>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

namespace gpuwhy {
namespace {

int64_t read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

// A numeric field of /proc/PID/stat, counted from 1 as in proc(5).
uint64_t stat_field(int64_t pid, size_t number) {
  constexpr size_t kFirstAfterName = 3;
  const std::string stat = read_system_file(fmt::format("/proc/{}/stat", pid));
  const std::vector<std::string> fields = split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
  if (fields.size() <= number - kFirstAfterName || fields[0] == "Z") return 0;
  return std::strtoull(fields[number - kFirstAfterName].c_str(), nullptr, 10);
}

}  // namespace

int64_t boot_time_ns() {
  return read_clock(CLOCK_BOOTTIME);
}

int64_t wall_time_ns() {
  return read_clock(CLOCK_REALTIME);
}

int64_t cpu_time_ns() {
  return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos) {
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return environment;
}

std::string value_of(const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  return found == environment.end() ? std::string() : found->second;
}

std::string host_name() {
  char name[256] = {};
  gethostname(name, sizeof name - 1);
  return name;
}

std::string signal_name(int signal) {
  static const std::map<int, const char*> names = {
      {SIGHUP, "HUP"},   {SIGINT, "INT"},   {SIGQUIT, "QUIT"}, {SIGILL, "ILL"},   {SIGTRAP, "TRAP"},
      {SIGABRT, "ABRT"}, {SIGBUS, "BUS"},   {SIGFPE, "FPE"},   {SIGKILL, "KILL"}, {SIGUSR1, "USR1"},
      {SIGSEGV, "SEGV"}, {SIGUSR2, "USR2"}, {SIGPIPE, "PIPE"}, {SIGALRM, "ALRM"}, {SIGTERM, "TERM"},
      {SIGXCPU, "XCPU"}, {SIGXFSZ, "XFSZ"}, {SIGSYS, "SYS"}};
  const auto found = names.find(signal);
  return found == names.end() ? fmt::format("signal {}", signal) : fmt::format("SIG{}", found->second);
}

uint64_t random_number() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

std::string pid_space() {
  std::error_code ignored;
  const std::string boot = read_system_file("/proc/sys/kernel/random/boot_id");
  return boot.substr(0, boot.find('\n')) +
         std::filesystem::read_symlink("/proc/self/ns/pid", ignored).string();
}

uint64_t process_birth(int64_t pid) {
  return stat_field(pid, 22);
}

int64_t parent_of(int64_t pid) {
  return static_cast<int64_t>(stat_field(pid, 4));
}

void say(std::string_view message) {
  std::fputs(fmt::format("gpuwhy: {}\n", printable(message)).c_str(), stderr);
}

}  // namespace gpuwhy
