// LLVM's libomptarget gets the tool's callbacks from libomp, which it opens as "libomp.so". Debian and Ubuntu
// call that library libomp.so.5 and keep the short name in a folder that is not searched, so the callbacks
// are accepted and never made. Since LLVM 19, that happens when the first offload image is registered.
#include <dlfcn.h>
#include <strings.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "agent/core/libraries.h"
#include "agent/core/notices.h"
#include "agent/core/ranges.h"
#include "agent/core/settings.h"
#include "agent/openmp/start.h"

namespace gpuwhy::agent::openmp {
namespace {

constexpr const char* kShortName = "libomp.so";
constexpr const char* kFinder = "libgpuwhy-libomp-finder.so";

bool registered_before = false;

Text real_path(const char* path) {
  char resolved[PATH_MAX];
  return Text() << or_empty(realpath(path, resolved));
}

Text folder_of(const Text& path) {
  return Text() << std::string_view(path.c_str(), path.view().rfind('/') + 1);
}

bool answers_to_short_name() {
  return dlopen(kShortName, RTLD_LAZY | RTLD_NOLOAD) != nullptr;
}

// When a search for a name ends at a file that is loaded already, glibc remembers the name for that library.
// So one search in a folder of two links mends it, loads no second runtime and changes no search path.
bool teach_short_name(const Text& libomp, const char* scratch) {
  Dl_info agent{};
  char folder[64];
  copy_text(folder, (Text() << scratch << "/gpuwhy-libomp-XXXXXX").view());
  if (dladdr(&registered_before, &agent) == 0 || mkdtemp(folder) == nullptr) return false;
  const Text libomp_link = Text() << folder << "/" << kShortName;
  const Text finder_link = Text() << folder << "/" << kFinder;
  const Text finder = folder_of(real_path(agent.dli_fname)) << kFinder;
  bool found = false;
  if (symlink(libomp.c_str(), libomp_link.c_str()) == 0 &&
      symlink(finder.c_str(), finder_link.c_str()) == 0) {
    if (void* library = dlopen(finder_link.c_str(), RTLD_NOW | RTLD_LOCAL)) {
      auto* find = reinterpret_cast<bool (*)()>(find_symbol(library, "gpuwhy_find_libomp"));
      found = find != nullptr && find();
      dlclose(library);
    }
  }
  unlink(libomp_link.c_str());
  unlink(finder_link.c_str());
  rmdir(folder);
  return found;
}

// False, with the reason told, if libomptarget will not find libomp.
bool connect_runtimes(const void* image) {
  const Text libomp = real_path(loaded_library(kShortName).c_str());
  if (libomp.view().empty() || answers_to_short_name()) return true;
  const bool in_time = find_next("__tgt_rtl_init", image) != nullptr;
  const bool taught = in_time && (teach_short_name(libomp, "/dev/shm") || teach_short_name(libomp, "/tmp"));
  dlerror();
  if (!taught) {
    notice(
        Text() << "OpenMP offload is not traced, because libomptarget cannot find libomp.so; add its folder, "
               << folder_of(libomp).view() << ", to LD_LIBRARY_PATH");
  }
  return taught;
}

void explain_missing_start() {
  if (how_it_started() == kNoOffloadYet) {
    notice(
        "OpenMP offload is not traced, because the code that offloads was loaded after OpenMP had started; "
        "set "
        "OMP_TOOL=enabled");
  } else if (how_it_started() == kNotAsked) {
    notice(
        "OpenMP offload is not traced, because its runtime never asked for gpuwhy's tool; the program has a "
        "tool "
        "of its own, or the runtime is older than LLVM 17 or was built without OMPT");
  }
}

bool prepare(const void* image) {
  const KeepErrno keep;
  if ((settings().sources & wire::kOpenMp) == 0 || loaded_library("libomptarget").view().empty())
    return false;
  if (strcasecmp(or_empty(getenv("OMP_TOOL")), "disabled") == 0) {
    notice(
        "OpenMP offload is not traced, because OMP_TOOL is set to disabled; unset it to see the constructs");
    return false;
  }
  return connect_runtimes(image);
}

}  // namespace

// The constructor of each program or library that offloads calls this, with an image that lies within it.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
GPUWHY_EXPORT void __tgt_register_lib(void* image) {
  auto* next = reinterpret_cast<void (*)(void*)>(find_next("__tgt_register_lib", image));
  if (next == nullptr) return;
  const bool prepared = wire::replace(registered_before, false, true) && prepare(image);
  next(image);
  if (prepared) explain_missing_start();
}

}  // namespace gpuwhy::agent::openmp
