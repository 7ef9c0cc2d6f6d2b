// A runtime takes one tool, and asks the preloaded agent first. So the agent asks all others in the runtime's
// own order, and steps in only if they decline and the program can offload: any tool slows host code.
#include "agent/openmp/start.h"

#include <dlfcn.h>
#include <link.h>
#include <strings.h>

#include <cstdlib>

#include "agent/core/libraries.h"
#include "agent/core/notices.h"
#include "agent/core/ranges.h"
#include "agent/core/settings.h"
#include "agent/hip/loading.h"
#include "agent/openmp/callbacks.h"

namespace gpuwhy::agent::openmp {

// Null unless the program started with an OpenMP runtime. The second finds LLVM's behind GCC's.
void runtime_at_start() asm("omp_get_thread_num") __attribute__((weak, visibility("default")));
void llvm_runtime_at_start() asm("__kmpc_fork_call") __attribute__((weak, visibility("default")));

namespace {

constexpr const char* kStartTool = "ompt_start_tool";

int start = kNotAsked;

void explain(const Text& cause) {
  wire::store(start, kAnswered);
  notice(Text() << "OpenMP offload is not traced, because " << cause.view());
}

int initialize(LookUp look_up, int /*initial_device*/, Data* /*tool_data*/) {
  const auto set = reinterpret_cast<SetCallback>(look_up("ompt_set_callback"));
  if (set != nullptr && set_callbacks(set)) return 1;
  explain(Text()
          << "its runtime reports no target constructs; that needs LLVM 17 or later, or NVIDIA's -mp=ompt");
  return 0;
}

constinit Tool our_tool{initialize, [](Data*) {}, {}};

const char* library_of(const void* address) {
  Dl_info library{};
  return dladdr(address, &library) != 0 ? or_empty(library.dli_fname) : "";
}

// Stops when `visit(item)` returns true, and then does so itself.
template <class Visit>
bool any_in_list(const char* variable, Visit visit) {
  for (std::string_view rest = or_empty(getenv(variable)); !rest.empty();) {
    const std::string_view item(rest.data(), std::min(rest.find(':'), rest.size()));
    if (!item.empty() && visit(Text() << item)) return true;
    rest.remove_prefix(std::min(item.size() + 1, rest.size()));
  }
  return false;
}

bool is_foreign(const Text& path) {
  return path.view().find("libgpuwhy") == std::string_view::npos;
}

// False past the last one.
bool library_number(int number, Text& path) {
  struct Search {
    int remaining;
    Text& path;
  } search{number, path};
  const auto visit = [](dl_phdr_info* library, size_t, void* data) {
    Search& state = *static_cast<Search*>(data);
    if (state.remaining-- > 0) return 0;
    state.path << or_empty(library->dlpi_name);
    return 1;
  };
  return dl_iterate_phdr(visit, &search) != 0;
}

// A runtime that came with a library loaded with RTLD_LOCAL would search that library and its dependencies.
// That library is the first to have the runtime among them. The search must not go past it: opening one of
// its dependencies can run that one's constructors, which would wait for the runtime that is waiting for us.
void* next_in_local_scope(const void* runtime_code) {
  const std::string_view runtime = library_of(runtime_code);
  for (int number = 1;; ++number) {
    Text path;
    if (!library_number(number, path)) return nullptr;
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) {
      dlerror();
      continue;
    }
    const bool has_runtime = library_of(find_symbol(library, "omp_get_thread_num")) == runtime ||
                             library_of(find_symbol(library, "__kmpc_fork_call")) == runtime;
    void* found = has_runtime ? find_symbol(library, kStartTool) : nullptr;
    dlclose(library);
    if (has_runtime || path.view() == runtime) return found;
  }
}

Tool* start_linked_tool(unsigned version, const char* runtime, const void* runtime_code) {
  void* next = find_symbol(RTLD_NEXT, kStartTool);
  const std::string_view library = library_of(runtime_code);
  const bool late = library_of(reinterpret_cast<const void*>(runtime_at_start)) != library &&
                    library_of(reinterpret_cast<const void*>(llvm_runtime_at_start)) != library;
  // libomptarget makes a late libomp global, and then its own weak definition hides its loader's.
  if (late && (next == nullptr || library_of(next) == library)) next = next_in_local_scope(runtime_code);
  Tool* tool = nullptr;
  // It may be rocprofiler-sdk's, which starts when it is asked.
  if (next != nullptr)
    hip::with_tool_on_offer([&] { tool = reinterpret_cast<StartTool*>(next)(version, runtime); });
  // The loader would have done this, had it bound the runtime to the tool itself.
  if (tool != nullptr) keep_loaded(reinterpret_cast<const void*>(tool->finalize));
  return tool;
}

Tool* start_listed_tool(unsigned version, const char* runtime) {
  Tool* tool = nullptr;
  any_in_list("OMP_TOOL_LIBRARIES", [&](const Text& path) {
    if (!is_foreign(path)) return false;
    void* library = dlopen(path.c_str(), RTLD_LAZY);
    if (library == nullptr) return dlerror(), false;
    if (void* function = find_symbol(library, kStartTool)) {
      tool = reinterpret_cast<StartTool*>(function)(version, runtime);
    }
    if (tool == nullptr) dlclose(library);
    return tool != nullptr;
  });
  return tool;
}

// rocprofiler-sdk offers itself whenever it is loaded, on behalf of its own tools.
bool is_idle_rocprofiler(const Tool& tool) {
  const std::string_view library = library_of(reinterpret_cast<const void*>(tool.initialize));
  if (library.find("librocprofiler-sdk.so") == std::string_view::npos) return false;
  return (settings().sources & wire::kExternalTracer) != 0 || !any_in_list("ROCP_TOOL_LIBRARIES", is_foreign);
}

// AMD's and Intel's compilers use LLVM's offload library too. With other runtimes, and for a library that is
// yet to be loaded, only the user can tell.
bool may_offload() {
  return !loaded_library("libomptarget").view().empty() ||
         strcasecmp(or_empty(getenv("OMP_TOOL")), "enabled") == 0;
}

// The last resort of LLVM's runtime. Without it, ThreadSanitizer reports races that are none.
bool would_load_archer(const void* runtime_code) {
  const std::string_view runtime = library_of(runtime_code);
  const bool is_llvm =
      runtime.find("libomp.") != std::string_view::npos || runtime.find("libiomp") != std::string_view::npos;
  return is_llvm && find_symbol(RTLD_DEFAULT, "__tsan_init") != nullptr;
}

Tool* choose_tool(unsigned version, const char* runtime, const void* runtime_code) {
  Tool* theirs = start_linked_tool(version, runtime, runtime_code);
  if ((settings().sources & wire::kOpenMp) == 0) return theirs;
  if (!may_offload()) {
    wire::replace(start, kNotAsked, kNoOffloadYet);
    return theirs;
  }
  if (theirs == nullptr) theirs = start_listed_tool(version, runtime);
  if (theirs != nullptr && !is_idle_rocprofiler(*theirs)) {
    explain(Text() << "a runtime takes one tool, and "
                   << library_of(reinterpret_cast<const void*>(theirs->initialize))
                   << " has the place; run without it to see the constructs");
    return theirs;
  }
  if (would_load_archer(runtime_code)) {
    explain(Text()
            << "ThreadSanitizer needs the tool's place for Archer; build without it to see the constructs");
    return theirs;
  }
  wire::store(start, kAnswered);
  return &our_tool;
}

}  // namespace

Start how_it_started() {
  return static_cast<Start>(wire::load(start));
}

GPUWHY_EXPORT Tool* ompt_start_tool(unsigned version, const char* runtime) {
  const KeepErrno keep;
  return choose_tool(version, runtime, __builtin_return_address(0));
}

}  // namespace gpuwhy::agent::openmp
