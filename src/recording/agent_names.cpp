#include "recording/agent_names.h"

#include "model/kernel_name.h"

namespace gpuwhy::recording {
namespace {

constexpr std::string_view kLostName = "(name lost)";

}  // namespace

void AgentNames::define(wire::NameId id, std::string_view text) {
  if (id == wire::kInlineName) {
    inline_name_ = text;
  } else if (live_.header == nullptr) {
    defined_.try_emplace(id, text);
  }
}

std::string_view AgentNames::text_of(wire::NameId id) const {
  if (id == wire::kNoName) return kLostName;
  if (id == wire::kInlineName) return inline_name_;
  if (live_.header != nullptr) return live_.text_of(id);
  const auto found = defined_.find(id);
  return found != defined_.end() ? found->second : kLostName;
}

std::string_view AgentNames::respelled(std::string_view text, Use use) {
  // The kernel of an OpenMP construct goes by the construct's name.
  if (use != kAsGiven && rename_range_) text = scratch_ = rename_range_(text);
  if (use == kKernel) return scratch_ = model::plain_kernel_name(text);
  return text;
}

model::StringId AgentNames::look_up(wire::NameId id, Use use, model::Strings& strings) {
  if (id == wire::kInlineName) return strings.intern(respelled(inline_name_, use));
  const auto [entry, added] = respelled_[use].try_emplace(id);
  if (added) entry->second = respelled(text_of(id), use);
  const model::StringId string = strings.intern(entry->second);
  std::vector<model::StringId>& known = strings_of_names_[use];
  if (id >= known.size()) known.resize(id + 1);
  known[id] = string + 1;
  return string;
}

void AgentNames::forget_strings() {
  for (auto& known : strings_of_names_) known.clear();
}

}  // namespace gpuwhy::recording
