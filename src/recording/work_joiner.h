#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "model/process.h"
#include "wire/records.h"

namespace gpuwhy::recording {

// Joins launches to their completions, which come late, in any order and from any thread, and puts the
// result on the host's clock.
class WorkJoiner {
 public:
  void add_launch(const wire::Launch& launch, std::string_view name, model::Interval call);
  void add_completion(const wire::Completion& completion);

  // Moves the finished work into `process`, and adds the unfinished to its open items.
  void hand_over(model::Process& process);

  size_t finished_count() const { return finished_.size(); }
  int64_t launch_count() const { return launch_count_; }

 private:
  struct Launched {
    model::Work row;  // with the launching call's times, and a name in `names_`
    wire::Completion completion;
  };

  void finish(const model::Work& launched, const wire::Completion& completion);
  void place_on_host_clock(model::Process& process);
  void list_unfinished(std::vector<model::OpenItem>& open) const;

  model::Strings names_;
  std::unordered_map<uint64_t, model::Work> waiting_;
  std::unordered_map<uint64_t, wire::Completion> early_;
  std::vector<Launched> finished_;
  std::map<uint16_t, model::Interval> clock_offsets_;
  int64_t launch_count_ = 0;
  int64_t untimed_ = 0;
  int64_t failed_ = 0;
};

}  // namespace gpuwhy::recording
