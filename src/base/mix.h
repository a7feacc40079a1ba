#pragma once

#include <cstdint>

namespace tandem {

// Turns a counter into 64 bits that pass for random, with SplitMix64's constants. Seeded output
// depends on it, so it never changes.
constexpr uint64_t mix(uint64_t counter) {
  uint64_t bits = (counter + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

}  // namespace tandem
