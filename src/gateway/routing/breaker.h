#pragma once

#include "gateway/options.h"

namespace tandem::gateway {

// A circuit breaker, which keeps requests from a worker that fails them though it passes its health
// checks. After a time it lets a few requests through, and their results close or reopen it.
class Breaker {
 public:
  explicit Breaker(const BreakerOptions& options) : options_(options) {}

  [[nodiscard]] bool closed() const { return !open_until_; }
  [[nodiscard]] bool admits(int load, Clock::time_point now) const {
    return closed() || (now >= *open_until_ && load < options_.successes);
  }

  void succeed(Clock::time_point now) {
    if (closed() || (now >= *open_until_ && ++run_ >= options_.successes)) reset();
  }

  void fail(Clock::time_point now) {
    if (!options_.enabled || (closed() ? ++run_ < options_.failures : now < *open_until_)) return;
    open_until_ = now + options_.open_time;
    run_ = 0;
  }

  void reset() {
    open_until_.reset();
    run_ = 0;
  }

 private:
  BreakerOptions options_;
  std::optional<Clock::time_point> open_until_;
  // This counts consecutive failures while the breaker is closed, and successes otherwise.
  int run_ = 0;
};

}  // namespace tandem::gateway
