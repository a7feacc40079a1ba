#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "gateway/options.h"

namespace tandem::cli {

// How the gateway finds its workers on Kubernetes, by the names that SGLang's gateway has.
class DiscoveryFlags {
 public:
  void declare(Flags& flags);

  // Empty without --service-discovery. Pods get `worker_key` unless they have their own.
  [[nodiscard]] std::optional<gateway::DiscoveryOptions> options(
      const std::string& worker_key) const;

 private:
  bool enabled_ = false;
  std::vector<std::string> regular_;
  std::vector<std::string> prefill_;
  std::vector<std::string> decode_;
  std::optional<int64_t> port_;
  std::optional<std::string> name_space_;
  std::optional<std::string> account_;
};

}  // namespace tandem::cli
