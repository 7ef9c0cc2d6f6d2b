#include "agent/core/gate.h"

namespace gpuwhy::agent {
namespace {

void close_gate(wire::Closure closure) {
  uint64_t& since = process.facts().closed_since[closure];
  if (since != 0) return;
  wire::set_bits(process.segment.header->gate, 1U << closure);
  wire::store(since, ticks());
}

void open_gate(Thread& thread, wire::Closure closure) {
  uint64_t& since = process.facts().closed_since[closure];
  if (since == 0) return;
  wire::set_bits(process.segment.header->gate, 1U << closure, false);
  write(thread, wire::Span{wire::Head::of(wire::RecordType::unrecorded, wire::kNoName), since, ticks()});
  wire::store(since, 0);
}

}  // namespace

void set_stopped(Thread& thread, bool stopped) {
  const Locked locked(process.gate_lock);
  stopped ? close_gate(wire::kStopped) : open_gate(thread, wire::kStopped);
}

void enter_selected(Thread& thread) {
  const Locked locked(process.gate_lock);
  wire::store(process.facts().region_missed, 0);
  if (process.selected_open++ == 0) open_gate(thread, wire::kOutsideRegion);
}

void leave_selected() {
  const Locked locked(process.gate_lock);
  if (process.selected_open > 0 && --process.selected_open == 0) close_gate(wire::kOutsideRegion);
}

}  // namespace gpuwhy::agent
