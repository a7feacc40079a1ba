#pragma once

#include <optional>
#include <string>

#include "frontend/api_keys.h"
#include "frontend/role.h"
#include "http/tls.h"
#include "http/url.h"

namespace tandem::server {

using frontend::Role;

struct PeerOptions {
  Role role = Role::regular;
  std::string key;  // The same in the gateway and all its prefill and decode workers.
  std::optional<http::TlsTrust> trust;  // For prefill workers, if the system's is not enough.
};

// Tells the gateway and other workers from clients.
class Peers {
 public:
  // Only a worker on loopback may leave the key to frontend::local_peer_key().
  Peers(const PeerOptions& options, bool loopback_only);

  [[nodiscard]] const std::string& key() const { return key_; }

  // Each throws a Refusal if the request is not from a peer.
  void check(const http::Request& request) const;
  [[nodiscard]] std::optional<http::Url> prefill_worker_for(const http::Request& request) const;

 private:
  Role role_;
  std::string key_;
  frontend::ApiKeys keys_;
};

}  // namespace tandem::server
