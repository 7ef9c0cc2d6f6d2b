#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include <random>

namespace gpuwhy::testing {

// Cases are drawn from a generator that RapidCheck seeds, which compiles far faster than its own combinators.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int64_t between(int64_t least, int64_t most) {
    return std::uniform_int_distribution<int64_t>(least, most)(engine_);
  }
  uint64_t bits() { return engine_(); }
  std::mt19937_64& engine() { return engine_; }

  std::string bytes(size_t most) {
    std::string text(between(0, static_cast<int64_t>(most)), '\0');
    for (char& c : text) c = static_cast<char>(bits());
    return text;
  }

  // A few bytes changed, dropped or doubled.
  std::string mutated(std::string text) {
    for (int64_t left = between(1, 4); left > 0 && !text.empty(); --left) {
      const size_t at = bits() % text.size();
      const int64_t how = between(0, 3);
      if (how == 0) text[at] = static_cast<char>(bits());
      if (how == 1) text[at] = text[bits() % text.size()];
      if (how == 2) text.erase(at, between(1, 8));
      if (how == 3) text.insert(at, text.substr(at, between(1, 8)));
    }
    return text;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace gpuwhy::testing
