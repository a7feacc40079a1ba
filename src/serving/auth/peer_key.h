#pragma once

#include <string>
#include <string_view>

// How a gateway names a prefill worker to a decode worker, and shows that it is no client.
namespace tandem::serving {

inline constexpr std::string_view kPrefillHeader = "X-Tandem-Prefill";
inline constexpr std::string_view kPeerKeyHeader = "X-Tandem-Peer-Key";

// The key of this user's processes on this machine. It is made on first use, in the cache folder.
std::string local_peer_key();

}  // namespace tandem::serving
