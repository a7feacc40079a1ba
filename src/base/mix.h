#pragma once

#include <cstdint>

namespace tandem {

// Returns output number `counter` of SplitMix64. Seeded output depends on this function, so it must
// never change.
constexpr uint64_t mix(uint64_t counter, uint64_t seed = 0) {
  uint64_t bits = seed + (counter + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

}  // namespace tandem
