#pragma once

#include <string>
#include <string_view>

// With these headers a gateway names a prefill worker to a decode worker, and proves that it is not
// a client.
namespace tandem::serving {

inline constexpr std::string_view kPrefillHeader = "X-Tandem-Prefill";
inline constexpr std::string_view kPeerKeyHeader = "X-Tandem-Peer-Key";

// Returns the key of this user's processes on this machine. It is made on first use, in the cache
// folder.
std::string local_peer_key();

}  // namespace tandem::serving
