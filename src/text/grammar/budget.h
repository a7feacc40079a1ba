#pragma once

#include <algorithm>
#include <cstddef>

#include "base/error.h"

namespace tandem::grammar {

// Thrown when a grammar would take too much memory or time to build.
class TooLarge : public RequestError {
 public:
  TooLarge()
      : RequestError("it is too large to enforce. Use simpler patterns or fewer alternatives.") {}
};

// Limits the work of building a grammar. A whole budget is about half a second of work.
class Budget {
 public:
  static constexpr size_t kMostSteps = 12'000'000;

  void spend(size_t steps) {
    spent_ += steps;
    if (is_overdrawn()) throw TooLarge();
  }
  [[nodiscard]] size_t spent() const { return spent_; }
  [[nodiscard]] bool is_overdrawn() const { return spent_ > limit_; }
  [[nodiscard]] bool is_nearly_spent() const { return spent_ > kMostSteps / 10 * 9; }

  // Allows at most this many more steps from now on.
  void allow(size_t steps) { limit_ = std::min(spent_ + steps, kMostSteps); }
  // Gives back what a failed attempt took since `spent()` was `before`.
  void refund(size_t before) {
    refunded_ += std::min(spent_, limit_) - before;
    spent_ = before;
  }
  [[nodiscard]] size_t refunded() const { return refunded_; }

 private:
  size_t spent_ = 0;
  size_t refunded_ = 0;
  size_t limit_ = kMostSteps;
};

}  // namespace tandem::grammar
