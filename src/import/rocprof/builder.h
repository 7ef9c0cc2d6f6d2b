#pragma once

#include <limits>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "import/csv.h"
#include "model/job.h"

namespace gpuwhy::import::rocprof {

// 0, which is "unknown", if it does not fit.
template <class Small>
Small fitted(std::optional<int64_t> value) {
  return value && *value > 0 && static_cast<uint64_t>(*value) <= std::numeric_limits<Small>::max()
             ? static_cast<Small>(*value)
             : 0;
}

// The tools write 0 for a time that they do not know.
std::optional<model::Interval> usable(std::optional<int64_t> start, std::optional<int64_t> end);

// AMD's grids count work-items, and ours blocks.
uint32_t blocks_in(std::optional<int64_t> items, std::optional<int64_t> block);

// What tells one stream of a device from another.
enum class Lane { stream, queue, copies };

class ProcessBuilder {
 public:
  // The row that is returned is valid until the next is added.
  model::Call& add_call(std::string_view name, model::Interval when, uint32_t thread);
  void add_range(std::string_view name, model::Interval when, uint32_t thread, model::RangeKind kind);
  model::Work& add_work(model::WorkKind kind, std::string_view name, model::Interval when, int64_t agent,
                        Lane lane, int64_t lane_number);

  bool has_thread(uint32_t thread) const { return threads_.contains(thread); }
  std::optional<int64_t> first_agent() const {
    return agents_.empty() ? std::nullopt : std::optional(agents_[0]);
  }
  model::Process& process() { return process_; }

  // `devices` are by the tool's number for them.
  model::Rank finish(const std::map<int64_t, model::Device>& devices);

 private:
  void extend_life(model::Interval when);

  model::Process process_;
  std::optional<model::Interval> life_;
  std::unordered_map<model::StringId, model::CallKind> call_kinds_;
  model::Strings written_names_;
  std::vector<model::StringId> plain_names_;  // by id in written_names_
  std::unordered_set<uint32_t> threads_;
  std::vector<int64_t> agents_;  // by device
  std::map<std::tuple<uint16_t, Lane, int64_t>, uint32_t> streams_;
};

// What the files of one output add up to.
struct Reading {
  // Counts what was left out of a file, and says so.
  void note_losses(const ByteStream& source, int64_t skipped, std::string_view unit,
                   std::string_view first_at);

  std::map<int64_t, ProcessBuilder> processes;  // by pid; 0 if the files do not tell it
  std::map<int64_t, model::Device> devices;
  std::vector<int64_t> gpus;  // rocprofv3's agent numbers, in order
  model::Part part;
};

// The rows of a table that have usable times. The others are counted.
class TimedRows {
 public:
  TimedRows(ByteStream& source, std::string_view text_column, std::string_view start, std::string_view end);

  // Throws Error if the times were ruined.
  bool next();
  void finish(Reading& reading) const;

  std::optional<size_t> column(std::string_view name) const { return header_.column(name); }
  std::string_view text(std::optional<size_t> column) const { return rows_[column]; }
  std::optional<int64_t> number(std::optional<size_t> column) const {
    return column ? whole_number(rows_[column]) : std::nullopt;
  }
  model::Interval when() const { return when_; }
  void skip() { rows_.skip(); }

 private:
  std::optional<int64_t> time(std::optional<size_t> column) const;

  ByteStream& source_;
  CsvHeader header_;
  CsvReader rows_;
  std::optional<size_t> start_;
  std::optional<size_t> end_;
  model::Interval when_;
};

void read_agents(ByteStream& source, Reading& reading);
void read_calls(ByteStream& source, Reading& reading);
void read_kernels(ByteStream& source, Reading& reading);
void read_copies(ByteStream& source, Reading& reading);

// `fact` gives what rocminfo says of an agent, by the label without its spaces. Events name a GPU by the
// driver's number for it.
void describe_agent(const std::function<std::string(const char*)>& fact, Reading& reading);

void read_legacy_system(ByteStream& source, Reading& reading);
void read_legacy_trace(ByteStream& source, Reading& reading);
void read_legacy_kernels(ByteStream& source, Reading& reading);

// A row of results.csv, which results.json repeats.
struct Dispatch {
  std::string_view name;
  model::Interval when;
  std::optional<int64_t> pid, thread, gpu, queue, items, block, shared_bytes, registers, dispatched_ns;
};
constexpr std::string_view kDispatchCall = "hsa_dispatch";
void add_dispatch(const Dispatch& dispatch, Reading& reading);

}  // namespace gpuwhy::import::rocprof
