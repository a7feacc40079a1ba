#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "gateway/backends/fetch.h"

namespace tandem::fleet {

// Asks a worker which release it is, since its program may have been replaced on disk.
class VersionProbe {
 public:
  VersionProbe(http::EventLoop& loop, const std::string& http_url, const std::string& key,
               std::function<void()> answered);

  [[nodiscard]] const std::optional<std::string>& version() const { return version_; }

 private:
  std::optional<std::string> version_;
  std::unique_ptr<gateway::Link> link_;
  gateway::Fetch fetch_;
};

}  // namespace tandem::fleet
