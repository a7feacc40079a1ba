#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "gateway/options.h"

namespace tandem::cli {

// The flags for finding workers on Kubernetes. They have the same names as in SGLang's gateway.
class DiscoveryFlags {
 public:
  void declare(Flags& flags);

  // Returns nothing without --service-discovery. Pods get `worker_key` unless they have their own.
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
