#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "api/prompt_keys.h"

namespace tandem::gateway {

// Remembers which prompt prefixes a worker is thought to have cached, in a fixed amount of memory.
// A block's key covers all that comes before it, so a missing block hides no later one.
class PrefixMemory {
 public:
  explicit PrefixMemory(size_t prompt_bytes)
      : slots_(std::max<size_t>(prompt_bytes / api::kKeyBlockBytes, 1)) {}

  // Returns how many of the blocks are known.
  [[nodiscard]] size_t match(std::span<const uint64_t> keys) const;
  void remember(std::span<const uint64_t> keys);

  // Forgets what has not been remembered since the call before this one. A list that a worker
  // publishes is slightly out of date, so a key that it lacks is kept for one more round.
  void age();
  void forget() { entries_ = std::vector<uint32_t>(); }

 private:
  size_t slots_;
  // Each is a key's tag and an age. The table is allocated on first use.
  std::vector<uint32_t> entries_;
  uint8_t age_ = 1;
};

}  // namespace tandem::gateway
