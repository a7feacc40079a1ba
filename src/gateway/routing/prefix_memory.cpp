#include "gateway/routing/prefix_memory.h"

namespace tandem::gateway {
namespace {

uint32_t entry_of(uint64_t key, uint8_t age) {
  return static_cast<uint32_t>((key >> 40 | 1) << 8 | age);
}

}  // namespace

size_t PrefixMemory::match(std::span<const uint64_t> keys) const {
  const auto is_known = [&](uint64_t key) {
    const uint32_t entry = entries_[key % slots_];
    return entry == entry_of(key, age_) || entry == entry_of(key, age_ - 1);
  };
  size_t blocks = entries_.empty() ? 0 : keys.size();
  while (blocks > 0 && !is_known(keys[blocks - 1])) --blocks;
  return blocks;
}

void PrefixMemory::remember(std::span<const uint64_t> keys) {
  if (!keys.empty()) entries_.resize(slots_);
  for (const uint64_t key : keys) entries_[key % slots_] = entry_of(key, age_);
}

void PrefixMemory::age() {
  // Ages wrap around, so old entries are swept out before they would seem new.
  if (++age_ % 128 != 0) return;
  for (uint32_t& entry : entries_) {
    if (static_cast<uint8_t>(entry + 1) != age_) entry = 0;
  }
}

}  // namespace tandem::gateway
