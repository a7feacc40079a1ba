#pragma once

#include <optional>
#include <string>

#include "http/tls.h"
#include "http/url.h"
#include "serving/auth/api_keys.h"
#include "serving/role.h"

namespace tandem::worker {

using serving::Role;

struct PeerOptions {
  Role role = Role::regular;
  std::string key;  // The gateway and all its prefill and decode workers share this key.
  // This verifies prefill workers, if the system's authorities are not enough.
  std::optional<http::TlsTrust> trust;
};

// Distinguishes the gateway and other workers from clients.
class Peers {
 public:
  // Only a worker on loopback may leave the key to serving::local_peer_key().
  Peers(const PeerOptions& options, bool loopback_only);

  [[nodiscard]] const std::string& key() const { return key_; }

  // These throw a StatusError if the request is not from a peer.
  void check(const http::Request& request) const;
  [[nodiscard]] std::optional<http::Url> prefill_worker_for(const http::Request& request) const;

 private:
  Role role_;
  std::string key_;
  serving::ApiKeys keys_;
};

}  // namespace tandem::worker
