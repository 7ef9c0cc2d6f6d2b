// NVTX loads the library named in NVTX_INJECTION64_PATH, once for each module of the program that uses it.
#include "agent/core/ranges.h"
#include "agent/core/settings.h"
#include "agent/nvtx/abi.h"
#include "agent/nvtx/strings.h"

namespace gpuwhy::agent::nvtx {
namespace {

// Each operation takes a domain and UTF-8 text; the adapters below give it NVTX's other signatures.
const char* name_of(const Domain* domain) {
  return domain != nullptr ? wire::load(domain->name) : nullptr;
}

uint8_t stack_of(const Domain* domain) {
  return domain != nullptr ? wire::load(domain->stack) : uint8_t{kNvtxStack};
}

int push(const Domain* domain, const char* text) {
  if (Thread* thread = thread_for(wire::kNvtx)) push_range(*thread, stack_of(domain), text, name_of(domain));
  return kNoDepthTracking;
}

int pop(const Domain* domain) {
  if (Thread* thread = thread_for(wire::kNvtx)) pop_range(*thread, stack_of(domain));
  return kNoDepthTracking;
}

uint64_t start(const Domain* domain, const char* text) {
  return begin_range(thread_for(wire::kNvtx), text, name_of(domain));
}

void end(const Domain* /*unused*/, uint64_t id) {
  end_range(thread_for(wire::kNvtx), id);
}

void mark_now(const Domain* domain, const char* text) {
  if (Thread* thread = thread_for(wire::kNvtx)) mark(*thread, text, name_of(domain));
}

const char* register_in(const Domain* /*unused*/, const char* text) {
  return register_string(text);
}

const Domain* create(const Domain* /*unused*/, const char* text) {
  return create_domain(text);
}

template <auto Operation>
__attribute__((noinline)) auto wide(const Domain* domain, const wchar_t* text) {
  return Operation(domain, Utf8(text).c_str());
}

template <auto Operation>
auto attributed(const Domain* domain, const Attributes* attributes) {
  const int32_t type = attributes != nullptr ? attributes->message_type : 0;
  if (type == kUnicode) return wide<Operation>(domain, static_cast<const wchar_t*>(attributes->message));
  const bool has_text = type == kAscii || type == kRegistered;
  return Operation(domain, has_text ? static_cast<const char*>(attributes->message) : "");
}

template <auto Operation, class... Arguments>
__attribute__((flatten)) auto in_default_domain(Arguments... arguments) {
  return Operation(nullptr, arguments...);
}

class Module {
 public:
  Module(const Callbacks& callbacks, int module) {
    if (callbacks.get_module_table(module, &table_, &size_) == 0 || table_ == nullptr) size_ = 0;
  }

  template <class Hook>
  void set(unsigned id, Hook* hook) {
    if (id < size_ && table_[id] != nullptr) *table_[id] = reinterpret_cast<Function>(hook);
  }

  // The Ex, A and W forms have consecutive ids.
  template <auto Operation>
  void set_three(unsigned first_id) {
    set(first_id, in_default_domain<attributed<Operation>, const Attributes*>);
    set(first_id + 1, in_default_domain<Operation, const char*>);
    set(first_id + 2, in_default_domain<wide<Operation>, const wchar_t*>);
  }

 private:
  Function** table_ = nullptr;
  unsigned size_ = 0;
};

void install(const Callbacks& callbacks) {
  Module core(callbacks, kCoreModule);
  core.set_three<mark_now>(kMarkEx);
  core.set_three<start>(kRangeStartEx);
  core.set_three<push>(kRangePushEx);
  core.set(kRangeEnd, in_default_domain<end, uint64_t>);
  core.set(kRangePop, in_default_domain<pop>);

  Module domains(callbacks, kDomainModule);
  domains.set(kDomainMarkEx, attributed<mark_now>);
  domains.set(kDomainRangeStartEx, attributed<start>);
  domains.set(kDomainRangeEnd, end);
  domains.set(kDomainRangePushEx, attributed<push>);
  domains.set(kDomainRangePop, pop);
  domains.set(kDomainRegisterStringA, register_in);
  domains.set(kDomainRegisterStringW, wide<register_in>);
  domains.set(kDomainCreateA, in_default_domain<create, const char*>);
  domains.set(kDomainCreateW, in_default_domain<wide<create>, const wchar_t*>);
}

}  // namespace
}  // namespace gpuwhy::agent::nvtx

GPUWHY_EXPORT int InitializeInjectionNvtx2(gpuwhy::agent::nvtx::GetExportTable get_export_table) {
  using namespace gpuwhy::agent;
  if ((settings().sources & gpuwhy::wire::kNvtx) == 0) return 0;
  const auto* callbacks = static_cast<const nvtx::Callbacks*>(get_export_table(nvtx::kCallbacksTable));
  if (callbacks == nullptr || callbacks->size < sizeof *callbacks) return 0;
  nvtx::install(*callbacks);
  return 1;
}
