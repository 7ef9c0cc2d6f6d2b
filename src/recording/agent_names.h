#pragma once

#include <array>
#include <functional>

#include "model/strings.h"
#include "wire/segment.h"

namespace gpuwhy::recording {

// Given the name of a range, the name to store. Open ranges are asked about again and again.
using Renamer = std::function<std::string(std::string_view)>;

// The names that one agent's records refer to, as a process's strings.
class AgentNames {
 public:
  enum Use { kAsGiven, kRange, kKernel };

  AgentNames() = default;
  AgentNames(const wire::Segment& live, Renamer rename_range)
      : live_(live), rename_range_(std::move(rename_range)) {}

  void define(wire::NameId id, std::string_view text);
  std::string_view text_of(wire::NameId id) const;
  // Valid until the next call.
  std::string_view respelled(std::string_view text, Use use);

  model::StringId string_of(wire::NameId id, Use use, model::Strings& strings) {
    const std::vector<model::StringId>& known = strings_of_names_[use];
    return id < known.size() && known[id] != 0 ? known[id] - 1 : look_up(id, use, strings);
  }
  void forget_strings();

 private:
  model::StringId look_up(wire::NameId id, Use use, model::Strings& strings);

  wire::Segment live_;
  Renamer rename_range_;
  std::string inline_name_;
  std::string scratch_;
  std::unordered_map<wire::NameId, std::string> defined_;
  std::array<std::unordered_map<wire::NameId, std::string>, 3> respelled_;
  std::array<std::vector<model::StringId>, 3> strings_of_names_;  // 1 + the id; 0 if not there yet
};

}  // namespace gpuwhy::recording
