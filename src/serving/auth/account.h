#pragma once

#include <cstdint>
#include <mutex>

#include "http/event_loop.h"
#include "serving/auth/key_file.h"

namespace tandem::serving {

struct Usage {
  int64_t requests = 0;
  int64_t refused_requests = 0;  // These met a limit.
  int64_t open_requests = 0;
  int64_t prompt_tokens = 0;
  int64_t output_tokens = 0;
};

// Counts what one API key uses, and holds it to its limits. Any thread may call it.
//
// A limit for a minute is a bucket of that size, which drains steadily. Tokens are known only once
// a request has ended, so they may overfill it, and the key then waits for longer.
class Account {
 public:
  // Begins a request, or throws a StatusError.
  void admit(const Allowance& allowance, http::Clock::time_point now);
  // Ends a request that was admitted.
  void settle(int64_t prompt_tokens, int64_t output_tokens, http::Clock::time_point now);

  [[nodiscard]] Usage usage() const;

 private:
  void drain(http::Clock::time_point now);

  mutable std::mutex mutex_;
  Allowance allowance_;
  Usage usage_;
  double recent_requests_ = 0;
  double recent_tokens_ = 0;
  http::Clock::time_point drained_;
};

}  // namespace tandem::serving
