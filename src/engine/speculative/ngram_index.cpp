#include "engine/speculative/ngram_index.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/hashing.h"

namespace tandem {
namespace {

constexpr std::array<size_t, 3> kLengths{8, 4, kShortestMatch};
constexpr size_t kSlotsPerToken = 8;

void for_each_slot(std::span<const TokenId> text, uint64_t salt, size_t slots, const auto& visit) {
  for (const size_t length : kLengths) {
    if (length <= text.size()) visit(checksum(bytes_of(text.last(length)), salt) & (slots - 1));
  }
}

}  // namespace

NgramIndex::NgramIndex(size_t tokens) : slots_(std::bit_ceil(tokens * kSlotsPerToken)) {}

size_t NgramIndex::room() const { return slots_.size() / kSlotsPerToken; }

void NgramIndex::add(std::span<const TokenId> text, uint32_t place, uint64_t salt) {
  for_each_slot(text, salt, slots_.size(), [&](size_t slot) { slots_[slot] = place; });
}

std::vector<uint32_t> NgramIndex::find(std::span<const TokenId> text, uint64_t salt) const {
  std::vector<uint32_t> places;
  for_each_slot(text, salt, slots_.size(), [&](size_t slot) {
    if (slots_[slot] != 0) places.push_back(slots_[slot]);
  });
  return places;
}

int match_length(std::span<const TokenId> a, std::span<const TokenId> b) {
  a = a.last(std::min<size_t>(a.size(), kLongestMatch));
  return static_cast<int>(std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first -
                          a.rbegin());
}

}  // namespace tandem
