#include "server/peers.h"

#include <arpa/inet.h>

#include "frontend/peer_headers.h"

namespace tandem::server {
namespace {

bool is_loopback(const std::string& host) {
  in_addr address{};
  return host == "localhost" || host == "::1" ||
         (::inet_pton(AF_INET, host.c_str(), &address) == 1 &&
          ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET);
}

[[noreturn]] void refuse_stranger() {
  throw http::Refusal(403, "peer_key_required",
                      "Only the gateway and its workers may move state. Start them all with the "
                      "same --peer-key.");
}

}  // namespace

Peers::Peers(const PeerOptions& options, bool is_private) : role_(options.role) {
  if (!options.key.empty()) {
    keys_.add(options.key, "--peer-key");
  } else if (role_ != Role::regular && !is_private) {
    fail<UsageError>(
        "with --host or an API key, --role needs --peer-key, by which the gateway and its workers "
        "know each other from clients.");
  }
}

void Peers::check(const http::Request& request) const {
  // Any web page could make a browser on this machine send a request.
  if (keys_.empty() ? !request.header("Origin").empty()
                    : !keys_.contains(request.header(frontend::kPeerKeyHeader))) {
    refuse_stranger();
  }
}

std::optional<http::Url> Peers::prefill_worker_for(const http::Request& request) const {
  const std::string_view named = request.header(frontend::kPrefillHeader);
  if (named.empty()) return std::nullopt;
  if (role_ != Role::decode) {
    throw http::Refusal(403, "wrong_role",
                        "This worker takes no state from others. Start it with --role decode.");
  }
  check(request);
  http::Url url = http::Url::parse(named);
  if (keys_.empty() && !(is_loopback(url.host) && url.path.empty())) refuse_stranger();
  return url;
}

}  // namespace tandem::server
