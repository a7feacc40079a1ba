#include "worker/kv_transfer/peers.h"

#include "serving/auth/peer_key.h"

namespace tandem::worker {

Peers::Peers(const PeerOptions& options, bool loopback_only)
    : role_(options.role), key_(options.key) {
  if (role_ == Role::regular) return;
  if (key_.empty() && !loopback_only) {
    fail<UsageError>(
        "with --host, --role needs --peer-key, by which the gateway and its workers know each "
        "other from clients.");
  }
  if (key_.empty()) key_ = serving::local_peer_key();
  keys_.add(key_, "--peer-key");
}

void Peers::check(const http::Request& request) const {
  if (keys_.find(request.header(serving::kPeerKeyHeader)) != nullptr) return;
  throw http::StatusError(
      403, "peer_key_required",
      "Only the gateway and its workers may move state. Start them all with the "
      "same --peer-key.");
}

std::optional<http::Url> Peers::prefill_worker_for(const http::Request& request) const {
  const std::string_view named = request.header(serving::kPrefillHeader);
  if (named.empty()) return std::nullopt;
  if (role_ != Role::decode) {
    throw http::StatusError(403, "wrong_role",
                            "This worker takes no state from others. Start it with --role decode.");
  }
  check(request);
  return http::Url::parse(named);
}

}  // namespace tandem::worker
