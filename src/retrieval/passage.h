#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "text/tokenizer.h"

namespace tandem::retrieval {

// One input of an encoder: a text or a pair of texts, with the special tokens around them.
struct Passage {
  std::vector<TokenId> tokens;
  int typed_from = INT32_MAX;  // Tokens have the type 1 from here on.
};

struct Truncation {
  int most_tokens;  // The limit for the whole passage. It must exceed the special tokens.
  bool keeps_end = false;
};

// These add the special tokens, which their inputs lack. A pair is truncated longer text first.
Passage frame_text(const Tokenizer& tokenizer, std::span<const TokenId> text,
                   const std::optional<Truncation>& truncation);
Passage frame_pair(const Tokenizer& tokenizer, std::span<const TokenId> first,
                   std::span<const TokenId> second, const std::optional<Truncation>& truncation);

int special_tokens_in(const Tokenizer& tokenizer, bool pair);

}  // namespace tandem::retrieval
