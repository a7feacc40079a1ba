#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "http/message.h"

namespace tandem::serving {

// The names by which a server on loopback may be reached. A web page can point a name of its own at
// this machine (DNS rebinding), and then only the Host header tells it from a local client.
class AllowedHosts {
 public:
  // Takes "*", or a name or address with no port. Anything else is a UsageError.
  void add(std::string_view host);
  // Adds the name that the server listens on.
  void add_own(std::string host) { hosts_.push_back(std::move(host)); }

  // This machine's own names for itself are always allowed.
  [[nodiscard]] bool allow(const http::Request& request) const;

 private:
  // The last two are how a container reaches its host's loopback. Nobody can register them.
  std::vector<std::string> hosts_{
      "localhost", "::1", "::", "0.0.0.0", "host.docker.internal", "host.containers.internal"};
};

}  // namespace tandem::serving
