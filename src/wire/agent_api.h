// How libgpuwhy, which programs link, reaches the agent of whichever gpuwhy runs them. The two may be of
// different versions, so members are only ever added at the end.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gpuwhy::wire {

struct AgentApi {
  size_t size;
  void (*push)(const char* name);
  void (*pop)();
  uint64_t (*begin)(const char* name);
  void (*end)(uint64_t id);
  void (*mark)(const char* name);
  void (*set_stopped)(int stopped);
  // Adds to what the regions of this name have produced, such as tokens.
  void (*count)(const char* region, const char* unit, double amount);
};

constexpr const char* kAgentApiFunction = "gpuwhy_agent_api";
using AgentApiFunction = const AgentApi* (*)();

}  // namespace gpuwhy::wire
