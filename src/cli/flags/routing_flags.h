#pragma once

#include <optional>
#include <string>

#include "cli/command.h"
#include "gateway/options.h"

namespace tandem::cli {

// The flags for choosing workers and handling their failures. They have the same names as in
// SGLang's gateway.
class RoutingFlags {
 public:
  void declare(Flags& flags);

  // Throws for a value that is wrong.
  void read(gateway::GatewayOptions& options) const;

 private:
  using Count = std::optional<int64_t>;
  using Number = std::optional<double>;

  [[nodiscard]] gateway::PolicyOptions policy(const std::string& name) const;
  [[nodiscard]] gateway::RetryOptions retry() const;
  [[nodiscard]] gateway::BreakerOptions breaker() const;
  [[nodiscard]] gateway::HealthOptions health() const;
  [[nodiscard]] gateway::AdmissionOptions admission() const;

  std::string policy_ = gateway::PolicyOptions().name;
  std::string prefill_policy_;
  std::string decode_policy_;
  Number cache_threshold_;
  Count balance_absolute_;
  Number balance_relative_;
  Count remembered_bytes_;

  bool no_retries_ = false;
  Count attempts_;
  Count first_delay_;
  Count longest_delay_;
  Number multiplier_;
  Number jitter_;

  bool no_breaker_ = false;
  Count breaker_failures_;
  Count breaker_successes_;
  Number open_time_;

  bool no_health_ = false;
  Count health_failures_;
  Count health_successes_;
  Number health_timeout_;
  Number health_interval_;
  std::string health_endpoint_ = gateway::HealthOptions().endpoint;

  Count concurrent_;
  Number per_second_;
  Count queue_size_;
  Number queue_timeout_;
};

}  // namespace tandem::cli
