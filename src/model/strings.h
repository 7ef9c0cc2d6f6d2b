#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>

namespace gpuwhy::model {

using StringId = uint32_t;

// Each distinct text once. Ids count up from 0.
class Strings {
 public:
  Strings() = default;
  Strings(Strings&&) = default;  // NOLINT(performance-noexcept-move-constructor): a deque's can throw
  Strings& operator=(Strings&&) = default;

  StringId intern(std::string_view text);
  const std::string& operator[](StringId id) const { return texts_[id]; }
  size_t size() const { return texts_.size(); }

 private:
  std::deque<std::string> texts_;  // which never moves what the keys point to
  std::unordered_map<std::string_view, StringId> ids_;
};

}  // namespace gpuwhy::model
