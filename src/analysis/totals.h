// Sums by name. Each process gives its own, and they merge, so no two ranks need be in memory together.
#pragma once

#include <array>
#include <map>
#include <unordered_map>

#include "analysis/indexed_process.h"

namespace gpuwhy::analysis {

// How a kernel was launched. 0 is unknown.
struct LaunchShape {
  std::array<uint32_t, 3> grid{};
  std::array<uint16_t, 3> block{};
  uint16_t registers = 0;
  uint32_t shared_bytes = 0;

  auto operator<=>(const LaunchShape&) const = default;
};

struct Stats {
  int64_t calls = 0;
  int64_t total_ns = 0;
  int64_t min_ns = INT64_MAX;
  int64_t max_ns = 0;
  int64_t gpu_ns = 0;   // regions: of the work launched inside
  int64_t bytes = 0;    // copies: of those whose size is known. API calls: allocated or exchanged
  int64_t unsized = 0;  // copies: the others
  int64_t failed = 0;   // API calls
  LaunchShape shape;    // kernels: of the longest run

  void add(int64_t ns);
  void merge(const Stats& other);
};

template <class Value>
using ByName = std::unordered_map<std::string, Value>;

struct WaitStats {
  int64_t calls = 0;
  int64_t total_ns = 0;
  ByName<int64_t> on;
};

// Why a GPU had nothing to do. The last two lie outside its span.
enum class IdleCause : uint8_t { launch, sync, copy, host, queued, setup, unknown, startup, tail };
constexpr size_t kIdleCausesInSpan = 7;
const char* name_of(IdleCause cause);

// What the thread that launched the next work was doing. Texts are empty if it was in no such thing.
struct IdleKey {
  IdleCause cause;
  std::string region;
  std::string activity;  // a runtime call, else a framework operator, else a Python function
  bool sampled = false;  // the activity is from stack samples, and its time an estimate

  auto operator<=>(const IdleKey&) const = default;
};

// Communicators of one name and size count as one.
struct CommunicationKey {
  std::string call;
  std::string communicator;  // empty if it has no name
  int64_t size;              // 0 if there is none, or it is unknown

  auto operator<=>(const CommunicationKey&) const = default;
};

struct PeerKey {
  int64_t from;
  int64_t to;

  auto operator<=>(const PeerKey&) const = default;
};

struct SampleKey {
  std::string headline;
  bool blocked;

  auto operator<=>(const SampleKey&) const = default;
};

inline bool is_sample(const model::Range& range) {
  return range.kind == model::RangeKind::running || range.kind == model::RangeKind::blocked;
}

inline std::string_view headline_of(std::string_view stack) {
  return stack.substr(0, stack.find('\n'));
}

// The activity for idle time that came after the next work was launched.
constexpr const char* kAlreadyEnqueued = "(already enqueued)";

struct Totals {
  ByName<Stats> kernels;
  ByName<Stats> copies;  // by direction
  ByName<Stats> api;
  ByName<Stats> regions;
  ByName<Stats> marks;
  ByName<WaitStats> waits;
  std::map<IdleKey, int64_t> idle;
  ByName<Stats> counts;
  std::map<CommunicationKey, Stats> communication;
  std::map<PeerKey, Stats> peers;
  std::map<SampleKey, Stats> samples;
  std::map<std::string, std::map<std::string, double>> counted;  // by region and unit

  void merge(Totals&& other);
};

// "h2d" and so on, or "fill".
const char* direction_of(const model::Work& work);

// Adds kernels, copies, API calls, regions, marks, counts and stack samples.
void add_totals(const IndexedProcess& indexed, Totals& totals);

}  // namespace gpuwhy::analysis
