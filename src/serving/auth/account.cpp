#include "serving/auth/account.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "http/message.h"

namespace tandem::serving {

void Account::drain(http::Clock::time_point now) {
  const std::chrono::duration<double, std::ratio<60>> minutes = now - std::exchange(drained_, now);
  for (const auto& [level, limit] : {std::pair{&recent_requests_, allowance_.requests_per_minute},
                                     {&recent_tokens_, allowance_.tokens_per_minute}}) {
    *level = limit ? std::max(*level - minutes.count() * static_cast<double>(*limit), 0.0) : 0;
  }
}

void Account::admit(const Allowance& allowance, http::Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  drain(now);
  allowance_ = allowance;
  const auto refuse = [&](int64_t limit, std::string_view unit, double wait) {
    constexpr double kLongestWait = 1e6;
    const auto seconds = static_cast<int>(std::clamp(std::ceil(wait), 1.0, kLongestWait));
    ++usage_.refused_requests;
    throw http::StatusError(
        429, "rate_limit_exceeded",
        fmt::format("This API key has reached its limit of {} {}. Try again in {} s.", limit, unit,
                    seconds),
        seconds);
  };
  const auto check = [&](double level, std::optional<int64_t> limit, std::string_view unit) {
    const double excess = level + 1 - static_cast<double>(limit.value_or(0));
    if (limit && excess > 0) refuse(*limit, unit, 60 * excess / static_cast<double>(*limit));
  };
  check(recent_tokens_, allowance.tokens_per_minute, "tokens a minute");
  check(recent_requests_, allowance.requests_per_minute, "requests a minute");
  if (const auto limit = allowance.concurrent_requests; limit && usage_.open_requests >= *limit)
    refuse(*limit, "requests at once", 1);
  ++recent_requests_;
  ++usage_.requests;
  ++usage_.open_requests;
}

void Account::settle(int64_t prompt_tokens, int64_t output_tokens, http::Clock::time_point now) {
  const std::lock_guard lock(mutex_);
  drain(now);
  recent_tokens_ += static_cast<double>(prompt_tokens + output_tokens);
  usage_.prompt_tokens += prompt_tokens;
  usage_.output_tokens += output_tokens;
  --usage_.open_requests;
}

Usage Account::usage() const {
  const std::lock_guard lock(mutex_);
  return usage_;
}

}  // namespace tandem::serving
