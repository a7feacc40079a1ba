#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "text/tokenizer.h"

namespace tandem::retrieval {

// What an encoder reads at once: a text or a pair of texts, with the special tokens around them.
struct Passage {
  std::vector<TokenId> tokens;
  int typed_from = INT32_MAX;  // Tokens have the type 1 from here on.
};

struct Truncation {
  int most_tokens;  // Of the passage. It must leave room beside the special tokens.
  bool keeps_end = false;
};

// Each takes tokens without the special ones. A pair loses tokens from its longer text first.
Passage frame_text(const Tokenizer& tokenizer, std::span<const TokenId> text,
                   const std::optional<Truncation>& truncation);
Passage frame_pair(const Tokenizer& tokenizer, std::span<const TokenId> first,
                   std::span<const TokenId> second, const std::optional<Truncation>& truncation);

int special_tokens_in(const Tokenizer& tokenizer, bool pair);

}  // namespace tandem::retrieval
