#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "api/prompt_keys.h"

namespace tandem::gateway {

// Which starts of prompts a worker is thought to hold, in a fixed amount of memory. A block's key
// covers all that comes before it, so a block that is missing hides no later one.
class PrefixMemory {
 public:
  explicit PrefixMemory(size_t prompt_bytes)
      : slots_(std::max<size_t>(prompt_bytes / api::kKeyBlockBytes, 1)) {}

  // How many of the blocks are known.
  [[nodiscard]] size_t match(std::span<const uint64_t> keys) const;
  void remember(std::span<const uint64_t> keys);

  // Forgets what has not been remembered since the call before this one. A list that a worker
  // publishes is a moment old, so what it lacks gets that much grace.
  void age();
  void forget() { entries_ = std::vector<uint32_t>(); }

 private:
  size_t slots_;
  std::vector<uint32_t> entries_;  // Each is a key's tag and an age. Empty until it is needed.
  uint8_t age_ = 1;
};

}  // namespace tandem::gateway
