#pragma once

namespace gpuwhy::agent::hip {

// Runs `call(data)` such that, if it starts a rocprofiler-sdk, that takes us as a tool. It may be the only
// chance: most versions take no tool once they have started.
void call_with_tool_on_offer(void (*call)(void*), void* data);

template <class Call>
void with_tool_on_offer(Call call) {
  call_with_tool_on_offer([](void* data) { (*static_cast<Call*>(data))(); }, &call);
}

}  // namespace gpuwhy::agent::hip
