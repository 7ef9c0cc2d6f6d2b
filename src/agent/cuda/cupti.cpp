#include "agent/cuda/cupti.h"

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>

#include "agent/core/libraries.h"
#include "wire/variables.h"

namespace gpuwhy::agent::cuda {

constinit Cupti cupti{};

namespace {

constexpr int64_t kOldestMajor = 12;
constexpr int64_t kNewestMajor = 13;

// Toolkits, conda and PyTorch's wheels each keep it in another place beside the runtime.
constexpr const char* kBesideRuntime[] = {".", "../../cuda_cupti/lib", "../../../extras/CUPTI/lib64",
                                          "../extras/CUPTI/lib64"};
constexpr const char* kToolkitVariables[] = {"CUDA_HOME",        "CUDA_PATH",       "CUDA_ROOT",
                                             "CUDATOOLKIT_HOME", "NVHPC_CUDA_HOME", "CONDA_PREFIX"};
constexpr const char* kInToolkit[] = {"lib64", "extras/CUPTI/lib64", "lib"};

void* open_library(const Text& path, int flags = 0) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE | flags);
  if (library == nullptr) return dlerror(), nullptr;
  cupti.path = path;
  return library;
}

void* open_in_toolkit(const char* toolkit, const Text& name) {
  for (const char* folder : kInToolkit) {
    if (toolkit == nullptr || *toolkit == '\0') break;
    if (void* library = open_library(Text() << toolkit << "/" << folder << "/" << name.view()))
      return library;
  }
  return nullptr;
}

void* open_major(int64_t major, std::string_view runtime) {
  Text name;
  name << "libcupti.so." << major;
  const std::string_view beside(runtime.data(), runtime.rfind('/') + 1);
  for (const char* folder : kBesideRuntime) {
    if (beside.empty()) break;
    if (void* library = open_library(Text() << beside << folder << "/" << name.view())) return library;
  }
  if (void* library = open_library(name)) return library;
  for (const char* variable : kToolkitVariables) {
    if (void* library = open_in_toolkit(getenv(variable), name)) return library;
  }
  void* library = open_in_toolkit("/usr/local/cuda", name);
  return library != nullptr ? library
                            : open_in_toolkit((Text() << "/usr/local/cuda-" << major).c_str(), name);
}

int64_t driver_major() {
  int version = 0;
  auto* get_version = reinterpret_cast<int (*)(int*)>(driver_function("cuDriverGetVersion"));
  return get_version != nullptr && get_version(&version) == 0 ? version / 1000 : kOldestMajor;
}

// Two CUPTIs in one process would fight, and one that is newer than the driver does not work.
void* find_cupti() {
  if (const Text own = loaded_library("libcupti"); !own.view().empty()) return open_library(own, RTLD_NOLOAD);
  if (const char* chosen = getenv(wire::kCuptiVariable); chosen != nullptr && *chosen != '\0')
    return open_library(Text() << chosen);
  const Text runtime = loaded_library("libcudart");
  const char* suffix = strstr(runtime.c_str(), ".so.");
  const auto runtime_major = static_cast<int64_t>(suffix != nullptr ? parse_number(suffix + 4) : 0);
  void* library = runtime_major >= kOldestMajor ? open_major(runtime_major, runtime.view()) : nullptr;
  for (int64_t major = library == nullptr ? std::min(driver_major(), kNewestMajor) : 0;
       library == nullptr && major >= kOldestMajor; --major) {
    library = open_major(major, runtime.view());
  }
  return library;
}

template <class Function>
bool bind(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(find_symbol(library, name));
  return function != nullptr;
}

bool bind_all(void* library) {
#define GPUWHY_BIND(name) bind(library, "cupti" #name, cupti.name)
  GPUWHY_BIND(Subscribe_v2);
  return GPUWHY_BIND(GetVersion) && GPUWHY_BIND(GetResultString) && GPUWHY_BIND(GetTimestamp) &&
         GPUWHY_BIND(GetCallbackName) && GPUWHY_BIND(GetDeviceId) && GPUWHY_BIND(Subscribe) &&
         GPUWHY_BIND(Unsubscribe) && GPUWHY_BIND(EnableCallback) && GPUWHY_BIND(SetThreadIdType) &&
         GPUWHY_BIND(ActivityRegisterCallbacks) && GPUWHY_BIND(ActivityEnable) &&
         GPUWHY_BIND(ActivityDisable) && GPUWHY_BIND(ActivityConfigureUnifiedMemoryCounter) &&
         GPUWHY_BIND(ActivityFlushAll) && GPUWHY_BIND(ActivityGetNextRecord) &&
         GPUWHY_BIND(ActivityGetNumDroppedRecords);
#undef GPUWHY_BIND
}

}  // namespace

Text load_cupti() {
  Text trouble;
  void* library = find_cupti();
  if (library == nullptr) {
    return trouble << "no libcupti for CUDA 12 or 13 could be loaded; load the CUDA toolkit's module, set "
                      "CUDA_HOME, or name the file in "
                   << wire::kCuptiVariable;
  }
  uint32_t& version = cupti.version;
  if (!bind_all(library) || cupti.GetVersion(&version) != kSuccess || version < kOldestVersion) {
    return trouble << cupti.path.view() << " is no CUPTI of CUDA 11.8 or later";
  }
  if (version >= kFirstUnknownVersion) {
    return trouble << cupti.path.view() << " is of CUDA " << version / 10000
                   << ", whose records this gpuwhy does not know; use a newer gpuwhy";
  }
  return trouble;
}

void* driver_function(const char* name) {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  return driver != nullptr ? find_symbol(driver, name) : (dlerror(), nullptr);
}

const char* describe(Result result) {
  const char* text = nullptr;
  return cupti.GetResultString(result, &text) == kSuccess && text != nullptr ? text : "an unknown error";
}

void align_clocks() {
  // Less than this is noise in the reading, which must not get into the gaps between kernels.
  constexpr int64_t kLeastStepNs = 50'000;
  int64_t offset = 0;
  int64_t least_spread = INT64_MAX;
  for (int attempt = 0; attempt < 4; ++attempt) {
    uint64_t stamp = 0;
    const int64_t before = wire::clock_ns(CLOCK_BOOTTIME);
    if (cupti.GetTimestamp(&stamp) != kSuccess) return;
    const int64_t spread = wire::clock_ns(CLOCK_BOOTTIME) - before;
    if (spread < least_spread) offset = before + spread / 2 - static_cast<int64_t>(stamp);
    least_spread = std::min(least_spread, spread);
  }
  if (std::abs(offset - wire::load(cupti.clock_offset_ns)) > kLeastStepNs + least_spread)
    wire::store(cupti.clock_offset_ns, offset);
}

}  // namespace gpuwhy::agent::cuda
