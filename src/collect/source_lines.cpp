#include "collect/source_lines.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <charconv>
#include <map>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/system.h"
#include "symbols/module.h"
#include "wire/directives.h"

namespace gpuwhy::collect {
namespace {

struct Site {
  std::string_view construct;
  Path module;
  uint64_t return_address;
};

std::optional<Site> parse_site(std::string_view name) {
  constexpr std::string_view kOffset = "+0x";
  if (!name.starts_with("omp ") && !name.starts_with("acc ")) return std::nullopt;
  const size_t path_at = name.find(" /");
  const size_t offset_at = name.rfind(kOffset);
  if (offset_at == std::string_view::npos || path_at >= offset_at) return std::nullopt;
  uint64_t offset = 0;
  const char* end = name.data() + name.size();
  const auto parsed = std::from_chars(name.data() + offset_at + kOffset.size(), end, offset, 16);
  if (parsed.ec != std::errc() || parsed.ptr != end || offset == 0) return std::nullopt;
  return Site{name.substr(0, path_at), name.substr(path_at + 1, offset_at - path_at - 1), offset};
}

// One for all processes, since the ranks of a node run the same files.
class SourceLines {
 public:
  std::string rename(std::string_view name) {
    const std::optional<Site> site = parse_site(name);
    if (!site) return std::string(name);
    const symbols::Location location = locate(*site);
    if (!location.file.empty() && location.line > 0) {
      return fmt::format("{} {}:{}", site->construct, Path(location.file).filename().string(), location.line);
    }
    const std::string place = fmt::format("{}+{:#x}", site->module.filename().string(), site->return_address);
    if (location.function.empty()) return fmt::format("{} {}", site->construct, place);
    return fmt::format("{} {} ({})", site->construct, location.function, place);
  }

 private:
  // A job may build its program anew under the same name.
  using Version = std::tuple<Path, ino_t, time_t, long>;

  symbols::Location locate(const Site& site) {
    const std::lock_guard lock(mutex_);
    struct stat status {};
    if (stat(site.module.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
    const Version version{site.module, status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
    return modules_.try_emplace(version, site.module).first->second.locate(site.return_address - 1);
  }

  std::mutex mutex_;
  std::map<Version, symbols::Module> modules_;
};

// Never destroyed, because the serving thread may still use it.
SourceLines& source_lines() {
  static auto* const lines = new SourceLines;
  return *lines;
}

void answer_agents(int listener) {
  constexpr timeval kPatience{.tv_sec = 2};
  while (true) {
    const int agent = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
    if (agent < 0 && (errno == EINTR || errno == ECONNABORTED)) continue;
    if (agent < 0) break;
    setsockopt(agent, SOL_SOCKET, SO_RCVTIMEO, &kPatience, sizeof kPatience);
    char name[wire::kLongestConstructName];
    if (const ssize_t length = recv(agent, name, sizeof name, 0); length > 0) {
      const std::string answer = source_lines().rename({name, static_cast<size_t>(length)});
      send(agent, answer.data(), answer.size(), MSG_NOSIGNAL);
    }
    close(agent);
  }
  // So that no agent waits for us.
  shutdown(listener, SHUT_RDWR);
  close(listener);
}

}  // namespace

recording::Renamer source_line_renamer() {
  // Open ranges are asked about again and again.
  return [known = std::map<std::string, std::string, std::less<>>()](std::string_view name) mutable {
    if (!parse_site(name)) return std::string(name);
    auto found = known.find(name);
    if (found == known.end()) found = known.emplace(name, source_lines().rename(name)).first;
    return found->second;
  };
}

void serve_source_lines(const Path& session_folder) {
  sockaddr_un address{.sun_family = AF_UNIX};
  (session_folder / wire::kSourceLineSocket).string().copy(address.sun_path, sizeof address.sun_path - 1);
  const int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  try {
    if (listener < 0 || bind(listener, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        listen(listener, SOMAXCONN) != 0) {
      throw std::system_error(errno, std::generic_category());
    }
    std::thread(answer_agents, listener).detach();
  } catch (const std::system_error& error) {
    if (listener >= 0) close(listener);
    say(fmt::format("--region cannot match the source lines of OpenMP and OpenACC constructs: {}",
                    error.what()));
  }
}

}  // namespace gpuwhy::collect
