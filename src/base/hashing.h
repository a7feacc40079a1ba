#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tandem {

using Digest = std::array<uint8_t, 32>;

// Hashes the concatenated parts. Use it for names that an attacker must not be able to make
// collide.
Digest sha256(std::initializer_list<std::span<const std::byte>> parts);

// This is XXH3, which runs at the speed of memory but detects only accidental changes.
uint64_t checksum(std::span<const std::byte> bytes, uint64_t seed = 0);

std::string to_hex(const Digest& digest);
std::optional<Digest> digest_from_hex(std::string_view text);

template <class Range>
std::span<const std::byte> bytes_of(const Range& range) {
  return std::as_bytes(std::span(range));
}

}  // namespace tandem
