#pragma once

#include <algorithm>
#include <ctime>
#include <optional>

#include "base/units.h"

namespace gpuwhy::sampling {

inline int64_t thread_cpu_ns() {
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return used.tv_sec * kSecond + used.tv_nsec;
}

// Lengthens the period while sampling takes more than its share of a core.
class Pace {
 public:
  static constexpr int64_t kDefaultHz = 20;

  explicit Pace(std::optional<int64_t> hz) : wanted_ns_(kSecond / hz.value_or(kDefaultHz)) {}

  int64_t period_ns() const {
    return wanted_ns_ + wanted_ns_ * std::max<int64_t>(-credit_ns_, 0) / kDebtThatHalvesNs;
  }

  // After a round that took `cpu_ns`, and the period before it.
  void account(int64_t cpu_ns, int64_t processes) {
    const int64_t earned_ns = kAllowanceNs * std::max<int64_t>(processes, 1) * period_ns() / wanted_ns_;
    credit_ns_ = std::clamp(credit_ns_ + earned_ns - cpu_ns, -kMostDebtNs, kMostCreditNs);
  }

 private:
  // For each process in each wanted period: 0.6% at the default rate.
  static constexpr int64_t kAllowanceNs = 300 * kMicrosecond;
  // For the reading of symbols, which is done once.
  static constexpr int64_t kMostCreditNs = 200 * kMillisecond;
  static constexpr int64_t kDebtThatHalvesNs = 20 * kMillisecond;
  static constexpr int64_t kMostDebtNs = 20 * kDebtThatHalvesNs;

  int64_t wanted_ns_;
  int64_t credit_ns_ = kMostCreditNs;
};

}  // namespace gpuwhy::sampling
