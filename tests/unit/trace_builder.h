// Small made-up traces for the analysis tests. Times are microseconds.
#pragma once

#include "analysis/report.h"

namespace gpuwhy::testing {

class TraceBuilder {
 public:
  uint32_t thread = 1;
  uint32_t stream = 1;
  uint16_t device = 0;
  model::Process process;

  // The launching call lasts 2 us.
  void kernel(const std::string& name, int64_t launch, int64_t start, int64_t end) {
    add_call("launch", launch, launch + 2, model::CallKind::launch, ++correlation_);
    add_work(name, start, end, model::WorkKind::kernel, model::kUnknownBytes);
  }

  void unlinked_kernel(const std::string& name, int64_t start, int64_t end) {
    ++correlation_;
    add_work(name, start, end, model::WorkKind::kernel, model::kUnknownBytes);
  }

  void blocking_copy(int64_t bytes, int64_t call, int64_t start, int64_t end) {
    add_call("memcpy", call, end + 1, model::CallKind::wait, ++correlation_);
    add_work("copy", start, end, model::WorkKind::copy, bytes);
  }

  void wait(int64_t start, int64_t end) { add_call("synchronize", start, end, model::CallKind::wait, 0); }
  void compile(int64_t start, int64_t end) { add_call("build", start, end, model::CallKind::compile, 0); }

  void range(const std::string& name, int64_t start, int64_t end,
             model::RangeKind kind = model::RangeKind::region) {
    process.ranges.push_back(
        {start * kMicrosecond, end * kMicrosecond, process.strings.intern(name), thread, kind});
  }

  model::Rank rank(int64_t number = 0) {
    model::Rank result{
        .number = number, .ending = {model::Status::exited, 0}, .life = {0, end_ * kMicrosecond}};
    result.processes.push_back(std::move(process));
    return result;
  }

  analysis::Report report() {
    std::vector<model::Rank> ranks;
    ranks.push_back(rank());
    return report_on(std::move(ranks));
  }

  static analysis::Report report_on(std::vector<model::Rank> ranks) {
    model::Job job{.commands = {{.ending = {model::Status::exited, 0}}}};
    job.parts.emplace_back([&] { return model::Part{.ranks = std::move(ranks)}; });
    return analysis::analyse(job);
  }

 private:
  void add_call(const char* name, int64_t start, int64_t end, model::CallKind kind, uint64_t correlation) {
    process.calls.push_back({start * kMicrosecond, end * kMicrosecond, correlation,
                             process.strings.intern(name), thread, stream, 0, kind});
    end_ = std::max(end_, end);
  }

  void add_work(const std::string& name, int64_t start, int64_t end, model::WorkKind kind, int64_t bytes) {
    process.work.push_back({.start = start * kMicrosecond,
                            .end = end * kMicrosecond,
                            .correlation = correlation_,
                            .bytes = bytes,
                            .name = process.strings.intern(name),
                            .stream = stream,
                            .device = device,
                            .kind = kind,
                            .direction = model::Direction::d2h});
    end_ = std::max(end_, end);
  }

  uint64_t correlation_ = 0;
  int64_t end_ = 0;
};

}  // namespace gpuwhy::testing
