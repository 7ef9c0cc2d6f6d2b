#pragma once

#include <sys/types.h>

#include "base/file.h"
#include "base/system.h"

namespace gpuwhy::collect::rocprof {

// A command that we run beside the program. It has a session of its own and ignores the signals that end a
// job, since it has work to do after that. Its standard input is a socket to us.
class Helper {
 public:
  // It runs in `folder`, and prints to `log`; with neither, here and to the socket. Throws Error.
  Helper(const std::vector<std::string>& command, const Environment& environment, const Path& folder = {},
         const Path& log = {});
  Helper(const Helper&) = delete;
  // Kills it, if it has not been seen to end.
  ~Helper();

  // What it writes to the socket, until `last` or the end. Throws Error after a minute, or on Ctrl-C.
  std::string listen(std::optional<char> last) const;

  // Closes its input. Nothing if it has not ended within `patience_ns`, and else whether it succeeded.
  std::optional<bool> finish(int64_t patience_ns);

 private:
  pid_t pid_ = -1;
  int socket_ = -1;
};

}  // namespace gpuwhy::collect::rocprof
