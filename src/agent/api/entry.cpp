// gpuwhy's own region API, as libgpuwhy calls it.
#include "agent/core/ranges.h"
#include "wire/agent_api.h"

namespace gpuwhy::agent {
namespace {

void push(const char* name) {
  if (Thread* thread = thread_for(wire::kRegionApi)) push_range(*thread, kRegionApiStack, name);
}

void pop() {
  if (Thread* thread = thread_for(wire::kRegionApi)) pop_range(*thread, kRegionApiStack);
}

uint64_t begin(const char* name) {
  return begin_range(thread_for(wire::kRegionApi), name);
}

void end(uint64_t id) {
  end_range(thread_for(wire::kRegionApi), id);
}

void mark_now(const char* name) {
  if (Thread* thread = thread_for(wire::kRegionApi)) mark(*thread, name);
}

// Start and stop apply to every source, so they work even if regions themselves are not traced.
void start_or_stop(int stopped) {
  if (Thread* thread = thread_for_any_source()) set_stopped(*thread, stopped != 0);
}

// A region that --region picked may be counted just after it has ended.
void count(const char* region, const char* unit, double amount) {
  Thread* thread = thread_for(wire::kRegionApi);
  if (thread == nullptr) return;
  const NameRef name = intern(*thread, or_empty(region), nullptr, NameUse::range);
  if (!recording() && !name.selected) return;
  wire::Counted record{wire::Head::of(wire::RecordType::counted, name.id), amount, {}};
  spell_name(record.unit, sizeof record.unit, or_empty(unit), nullptr);
  if (name.id != wire::kInlineName) return static_cast<void>(write(*thread, record));
  char text[256];
  write_with_text(*thread, record, {text, spell_name(text, sizeof text, or_empty(region), nullptr)});
}

constexpr wire::AgentApi kApi{sizeof(wire::AgentApi), push, pop, begin, end, mark_now, start_or_stop, count};

}  // namespace
}  // namespace gpuwhy::agent

GPUWHY_EXPORT const gpuwhy::wire::AgentApi* gpuwhy_agent_api() {
  return &gpuwhy::agent::kApi;
}
