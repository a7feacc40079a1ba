#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tandem {

// Returns text such as "512 B" or "1.5 MiB".
std::string format_bytes(uint64_t bytes);
// The same, rounded up, for a size that the user may go on to give.
std::string format_enough_bytes(uint64_t bytes);

// Reads "4096", "512M", "1.5GiB" or "2GB". K, M, G, T and KiB... are powers of 1024, and KB...
// powers of 1000. Returns nothing for any other text.
std::optional<uint64_t> parse_bytes(std::string_view text);

}  // namespace tandem
