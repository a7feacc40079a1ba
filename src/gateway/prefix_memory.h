#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace tandem::gateway {

// Which starts of prompts a worker has been sent, in a fixed amount of memory. A block's key covers
// all that comes before it, so a block that was overwritten hides no later one.
class PrefixMemory {
 public:
  static constexpr size_t kBlockBytes = 64;

  // A key for each whole block. Prompts share keys only within a `scope`.
  static std::vector<uint64_t> keys(std::string_view prompt, uint64_t scope);

  explicit PrefixMemory(size_t prompt_bytes)
      : slots_(std::max<size_t>(prompt_bytes / kBlockBytes, 1)) {}

  // How many of the blocks are known.
  [[nodiscard]] size_t match(std::span<const uint64_t> keys) const;
  void remember(std::span<const uint64_t> keys);
  void forget() { tags_ = std::vector<uint32_t>(); }

 private:
  size_t slots_;
  std::vector<uint32_t> tags_;  // Empty until it is needed.
};

}  // namespace tandem::gateway
