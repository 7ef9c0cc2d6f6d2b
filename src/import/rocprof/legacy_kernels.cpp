// Legacy rocprof's results.csv: a row for each kernel that went through an HSA queue. And its devices.
#include <algorithm>

#include "base/text.h"
#include "import/rocprof/builder.h"

namespace gpuwhy::import::rocprof {

void add_dispatch(const Dispatch& dispatch, Reading& reading) {
  ProcessBuilder& builder = reading.processes[dispatch.pid.value_or(0)];
  model::Work& work = builder.add_work(model::WorkKind::kernel, dispatch.name, dispatch.when,
                                       dispatch.gpu.value_or(0), Lane::queue, dispatch.queue.value_or(0));
  // The three dimensions come multiplied out.
  work.block_x = fitted<uint16_t>(dispatch.block);
  work.grid_x = blocks_in(dispatch.items, dispatch.block);
  work.block_y = work.block_z = work.block_x != 0 ? 1 : 0;
  work.grid_y = work.grid_z = work.grid_x != 0 ? 1 : 0;
  work.shared_bytes = fitted<uint32_t>(dispatch.shared_bytes);
  work.registers = fitted<uint16_t>(dispatch.registers);
  if (!usable(dispatch.dispatched_ns, dispatch.when.end)) return;
  // The moment of the launch, under the name that rocprof gives it.
  model::Call& call = builder.add_call(kDispatchCall, {*dispatch.dispatched_ns, *dispatch.dispatched_ns},
                                       fitted<uint32_t>(dispatch.thread));
  call.kind = model::CallKind::launch;
  call.stream = work.stream;
  call.correlation = work.correlation = builder.process().calls.size();
}

void read_legacy_kernels(ByteStream& source, Reading& reading) {
  using Identity = std::pair<int64_t, int64_t>;
  std::vector<Identity> known;  // from results.json, which may be cut short or hold none
  for (auto& [pid, builder] : reading.processes) {
    for (const model::Work& work : builder.process().work) known.emplace_back(work.start, work.end);
  }
  std::sort(known.begin(), known.end());

  TimedRows rows(source, "KernelName", "BeginNs", "EndNs");
  const auto name = rows.column("KernelName");
  const auto pid = rows.column("pid");
  const auto thread = rows.column("tid");
  const auto gpu = rows.column("gpu-id");
  const auto queue = rows.column("queue-id");
  const auto items = rows.column("grd");
  const auto block = rows.column("wgr");
  const auto shared = rows.column("lds");
  const auto registers = rows.column(rows.column("arch_vgpr") ? "arch_vgpr" : "vgpr");
  const auto dispatched = rows.column("DispatchNs");
  while (rows.next()) {
    const Identity identity{rows.when().start, rows.when().end};
    if (rows.text(name).empty() || (pid && !rows.number(pid)) || (gpu && !rows.number(gpu))) {
      rows.skip();
    } else if (!std::binary_search(known.begin(), known.end(), identity)) {
      add_dispatch({rows.text(name), rows.when(), rows.number(pid), rows.number(thread), rows.number(gpu),
                    rows.number(queue), rows.number(items), rows.number(block), rows.number(shared),
                    rows.number(registers), rows.number(dispatched)},
                   reading);
    }
  }
  rows.finish(reading);
}

// results.sysinfo.txt is what rocminfo printed. Each agent's name comes before its type and number.
void read_legacy_system(ByteStream& source, Reading& reading) {
  constexpr size_t kMostBytes = 4 << 20;
  std::string text(kMostBytes, '\0');
  text.resize(source.read(text.data(), text.size()));
  Environment facts;
  for (const std::string& line : split(text, '\n')) {
    const std::vector<std::string> sides = split(line.substr(0, line.find('\r')), ':');
    if (sides.empty()) continue;
    const std::string key = join(split(sides[0], ' '), "");
    facts[key] = sides.size() > 1 ? join(split(sides[1], ' '), " ") : "";
    if (key == "InternalNodeID")
      describe_agent([&](const char* name) { return value_of(facts, name); }, reading);
  }
}

void describe_agent(const std::function<std::string(const char*)>& fact, Reading& reading) {
  const auto node = whole_number(fact("InternalNodeID"));
  if (fact("DeviceType") != "GPU" || !node) return;
  reading.devices.try_emplace(
      *node, model::Device{.name = fact(fact("MarketingName").empty() ? "Name" : "MarketingName"),
                           .uuid = fact("Uuid") == "GPU-XX" ? "" : fact("Uuid"),
                           .ordinal = std::ssize(reading.devices)});
}

}  // namespace gpuwhy::import::rocprof
