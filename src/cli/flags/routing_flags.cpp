#include "cli/flags/routing_flags.h"

#include "cli/flags/flag_values.h"
#include "gateway/routing/policy.h"

namespace tandem::cli {
namespace {

constexpr int kMost = 1'000'000;

void read_milliseconds(std::string_view flag, std::optional<int64_t> given,
                       http::Clock::duration& target) {
  int count = 0;
  read_count(flag, given, 1, kMost, count);
  if (given) target = std::chrono::milliseconds(count);
}

}  // namespace

void RoutingFlags::declare(Flags& flags) {
  flags.add("--policy", policy_, "How to choose a worker: cache_aware by default", "NAME").choices =
      gateway::Policy::names();
  flags.add("--prefill-policy", prefill_policy_, "How to choose a prefill worker", "NAME").choices =
      gateway::Policy::names();
  flags.add("--decode-policy", decode_policy_, "How to choose a decode or regular worker", "NAME")
      .choices = gateway::Policy::names();
  flags.add("--cache-threshold", cache_threshold_,
            "The share of a prompt that a worker must have seen to draw it: 0.3 by default", "X");
  flags.add("--balance-abs-threshold", balance_absolute_,
            "The gap in load past which load alone decides: 64 by default", "N");
  flags.add("--balance-rel-threshold", balance_relative_,
            "The ratio of loads that must be passed too: 1.5 by default", "X");
  flags.add("--max-tree-size", remembered_bytes_,
            "Bytes of prompts to remember for each worker: 2^26 by default", "N");

  flags.add("--retry-max-retries", attempts_, "Attempts, the first too: 5 by default", "N");
  flags.add("--retry-initial-backoff-ms", first_delay_, "The first pause: 50 by default", "MS");
  flags.add("--retry-max-backoff-ms", longest_delay_, "The longest: 30000 by default", "MS");
  flags.add("--retry-backoff-multiplier", multiplier_, "Their growth: 1.5 by default", "X");
  flags.add("--retry-jitter-factor", jitter_, "Their random share: 0.2 by default", "X");
  flags.add("--disable-retries", no_retries_, "One attempt, and no resumed streams");

  flags.add("--cb-failure-threshold", breaker_failures_,
            "Failures in a row that open a worker's circuit: 10 by default", "N");
  flags.add("--cb-success-threshold", breaker_successes_, "Successes that close it: 3 by default",
            "N");
  flags.add("--cb-timeout-duration-secs", open_time_, "How long it stays open: 60 by default",
            "SECONDS");
  flags.add("--disable-circuit-breaker", no_breaker_, "Never open a circuit");

  flags.add("--health-failure-threshold", health_failures_,
            "Failed checks in a row that take a worker out: 3 by default", "N");
  flags.add("--health-success-threshold", health_successes_,
            "Passed checks that bring it back: 2 by default", "N");
  flags.add("--health-check-timeout-secs", health_timeout_, "For one check: 5 by default",
            "SECONDS");
  flags.add("--health-check-interval-secs", health_interval_,
            "Between checks of a worker that is not in doubt: 60 by default", "SECONDS");
  flags.add("--health-check-endpoint", health_endpoint_, "/health by default", "PATH");
  flags.add("--disable-health-check", no_health_, "Only ask workers for their models");

  flags.add("--max-concurrent-requests", concurrent_, "Under way at once: -1, no limit, by default",
            "N");
  flags.add("--rate-limit-tokens-per-second", per_second_,
            "Requests that may start each second: 0, no limit, by default", "X");
  flags.add("--queue-size", queue_size_, "How many more may wait: 100 by default", "N");
  flags.add("--queue-timeout-secs", queue_timeout_,
            "How long they, or a broken stream, may wait: 60 by default", "SECONDS");
}

void RoutingFlags::read(gateway::GatewayOptions& options) const {
  options.policy = policy(decode_policy_);
  options.prefill_policy = policy(prefill_policy_);
  options.retry = retry();
  options.breaker = breaker();
  options.health = health();
  options.admission = admission();
}

gateway::PolicyOptions RoutingFlags::policy(const std::string& name) const {
  gateway::PolicyOptions options{.name = name.empty() ? policy_ : name};
  read_number("--cache-threshold", cache_threshold_, 0, 1, options.cache_threshold);
  read_count("--balance-abs-threshold", balance_absolute_, 0, kMost, options.balance_absolute);
  read_number("--balance-rel-threshold", balance_relative_, 1, kMost, options.balance_relative);
  read_count("--max-tree-size", remembered_bytes_, 1, 1 << 30, options.remembered_bytes);
  return options;
}

gateway::RetryOptions RoutingFlags::retry() const {
  gateway::RetryOptions options;
  read_count("--retry-max-retries", attempts_, 1, 100, options.attempts);
  if (no_retries_) options.attempts = 1;
  read_milliseconds("--retry-initial-backoff-ms", first_delay_, options.first_delay);
  read_milliseconds("--retry-max-backoff-ms", longest_delay_, options.longest_delay);
  read_number("--retry-backoff-multiplier", multiplier_, 1, 100, options.multiplier);
  read_number("--retry-jitter-factor", jitter_, 0, 1, options.jitter);
  return options;
}

gateway::BreakerOptions RoutingFlags::breaker() const {
  gateway::BreakerOptions options{.enabled = !no_breaker_};
  read_count("--cb-failure-threshold", breaker_failures_, 1, kMost, options.failures);
  read_count("--cb-success-threshold", breaker_successes_, 1, kMost, options.successes);
  read_seconds("--cb-timeout-duration-secs", open_time_, options.open_time);
  return options;
}

gateway::HealthOptions RoutingFlags::health() const {
  gateway::HealthOptions options{.enabled = !no_health_, .endpoint = health_endpoint_};
  read_count("--health-failure-threshold", health_failures_, 1, kMost, options.failures);
  read_count("--health-success-threshold", health_successes_, 1, kMost, options.successes);
  read_seconds("--health-check-timeout-secs", health_timeout_, options.timeout);
  read_seconds("--health-check-interval-secs", health_interval_, options.interval, 0.01);
  if (!health_endpoint_.starts_with('/') || !http::is_visible_ascii(health_endpoint_)) {
    fail<UsageError>("--health-check-endpoint takes a path such as /health, not '{}'.",
                     printable(health_endpoint_));
  }
  return options;
}

gateway::AdmissionOptions RoutingFlags::admission() const {
  gateway::AdmissionOptions options;
  if (concurrent_ != -1) {
    read_count("--max-concurrent-requests", concurrent_, 1, kMost, options.concurrent);
  }
  read_number("--rate-limit-tokens-per-second", per_second_, 0, kMost, options.per_second);
  read_count("--queue-size", queue_size_, 0, kMost, options.queue_size);
  read_seconds("--queue-timeout-secs", queue_timeout_, options.queue_timeout);
  return options;
}

}  // namespace tandem::cli
