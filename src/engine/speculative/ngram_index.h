#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"

namespace tandem {

// Finds an earlier place where a text had the same last few tokens. Entries overwrite each other,
// so a place is only a hint, which match_length() confirms.
class NgramIndex {
 public:
  // Sizes the index for about this many tokens.
  explicit NgramIndex(size_t tokens = 0);

  // Notes that `text` is followed by the token at `place`. Only the same `salt` finds it.
  void add(std::span<const TokenId> text, uint32_t place, uint64_t salt = 0);

  // Returns the places that may follow the end of `text`, longest n-gram first.
  [[nodiscard]] std::vector<uint32_t> find(std::span<const TokenId> text, uint64_t salt = 0) const;

  [[nodiscard]] size_t room() const;

 private:
  std::vector<uint32_t> slots_;  // 0 is empty, since nothing comes before place 0.
};

inline constexpr int kShortestMatch = 2;
inline constexpr int kLongestMatch = 32;

// Returns the length of the two texts' common suffix, up to kLongestMatch.
int match_length(std::span<const TokenId> a, std::span<const TokenId> b);

}  // namespace tandem
