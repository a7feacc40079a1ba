#include "gateway/prefix_memory.h"

#include "base/hashing.h"

namespace tandem::gateway {
namespace {

uint32_t tag_of(uint64_t key) { return static_cast<uint32_t>(key >> 32) | 1; }

}  // namespace

std::vector<uint64_t> PrefixMemory::keys(std::string_view prompt, uint64_t scope) {
  std::vector<uint64_t> keys(prompt.size() / kBlockBytes);
  for (size_t block = 0; block < keys.size(); ++block) {
    keys[block] = checksum(bytes_of(prompt.substr(block * kBlockBytes, kBlockBytes)),
                           block == 0 ? scope : keys[block - 1]);
  }
  return keys;
}

size_t PrefixMemory::match(std::span<const uint64_t> keys) const {
  size_t blocks = tags_.empty() ? 0 : keys.size();
  while (blocks > 0 && tags_[keys[blocks - 1] % slots_] != tag_of(keys[blocks - 1])) --blocks;
  return blocks;
}

void PrefixMemory::remember(std::span<const uint64_t> keys) {
  if (!keys.empty()) tags_.resize(slots_);
  for (const uint64_t key : keys) tags_[key % slots_] = tag_of(key);
}

}  // namespace tandem::gateway
