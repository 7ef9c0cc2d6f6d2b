#include "collect/rocprof/helper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/units.h"

namespace gpuwhy::collect::rocprof {
namespace {

constexpr int kCannotRun = 127;

[[noreturn]] void become(const std::vector<std::string>& command, const Environment& environment,
                         const Path& folder, const Path& log, int socket) {
  setsid();
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) signal(number, SIG_IGN);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  const int output =
      log.empty() ? socket : open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (output < 0 || dup2(socket, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 ||
      dup2(output, STDERR_FILENO) < 0 || (!folder.empty() && chdir(folder.c_str()) != 0)) {
    _exit(kCannotRun);
  }
  clearenv();
  for (const auto& [name, value] : environment) setenv(name.c_str(), value.c_str(), 1);
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  execv(words[0], words.data());
  dprintf(STDERR_FILENO, "%s\n", system_message(errno).c_str());
  _exit(kCannotRun);
}

// Signals are held back until the program runs, and it should not take long to get them.
bool asked_to_end() {
  sigset_t pending;
  return sigpending(&pending) == 0 &&
         (sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1);
}

}  // namespace

Helper::Helper(const std::vector<std::string>& command, const Environment& environment, const Path& folder,
               const Path& log) {
  int ends[2] = {-1, -1};
  pid_ = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
  if (pid_ == 0) become(command, environment, folder, log, ends[1]);
  const int error_number = errno;
  close(ends[1]);
  socket_ = ends[0];
  if (pid_ > 0) return;
  close(socket_);
  throw Error("cannot run {}: {}", command[0], system_message(error_number));
}

Helper::~Helper() {
  close(socket_);
  if (pid_ < 0) return;
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);  // it may not have its group yet
  waitpid(pid_, nullptr, 0);
}

std::string Helper::listen(std::optional<char> last) const {
  constexpr int kPollMs = 50;
  const int64_t deadline = boot_time_ns() + 60 * kSecond;
  std::string text;
  while (text.empty() || text.back() != last) {
    if (asked_to_end()) throw Error("it was interrupted");
    if (boot_time_ns() > deadline) throw Error("it did not answer within a minute");
    pollfd wanted{socket_, POLLIN, 0};
    if (poll(&wanted, 1, kPollMs) <= 0) continue;
    char piece[4096];
    const ssize_t count = recv(socket_, piece, sizeof piece, 0);
    if (count <= 0) break;
    text.append(piece, count);
  }
  return text;
}

std::optional<bool> Helper::finish(int64_t patience_ns) {
  constexpr int kPollMs = 5;
  shutdown(socket_, SHUT_WR);
  const int64_t start_ns = boot_time_ns();
  int status = 0;
  while (waitpid(pid_, &status, WNOHANG) == 0) {
    if (boot_time_ns() - start_ns > patience_ns) return std::nullopt;
    poll(nullptr, 0, kPollMs);
  }
  pid_ = -1;
  return status == 0;
}

}  // namespace gpuwhy::collect::rocprof
