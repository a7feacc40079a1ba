#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/flags/discovery_flags.h"
#include "cli/flags/listen_flags.h"
#include "cli/flags/routing_flags.h"

namespace tandem::cli {

// The flags of `tandem gateway`.
class GatewayFlags {
 public:
  GatewayFlags();

  void declare(Flags& flags);

  // Throws for a value that is wrong.
  [[nodiscard]] gateway::GatewayOptions options() const;
  [[nodiscard]] log::Options log_options() const { return listen_flags_.log.options(); }

 private:
  void read_workers(gateway::GatewayOptions& options) const;
  [[nodiscard]] std::optional<http::ServerOptions> metrics_options() const;

  std::vector<std::string> worker_urls_;
  std::vector<std::string> prefill_urls_;
  std::vector<std::string> decode_urls_;
  bool splits_ = false;
  bool traces_ = false;
  std::optional<std::string> peer_key_;
  std::string backend_;
  std::optional<std::string> worker_key_;
  std::optional<std::string> worker_certificates_;
  std::optional<double> request_timeout_;
  std::optional<double> shutdown_timeout_;
  std::optional<int64_t> metrics_port_;
  std::optional<std::string> metrics_host_;
  DiscoveryFlags discovery_flags_;
  RoutingFlags routing_flags_;
  ListenFlags listen_flags_;
};

}  // namespace tandem::cli
