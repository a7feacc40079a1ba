#include "retrieval/passage.h"

#include <algorithm>

namespace tandem::retrieval {
namespace {

using Tokens = std::span<const TokenId>;

Tokens cut(Tokens text, size_t most, const Truncation& truncation) {
  most = std::min(most, text.size());
  return truncation.keeps_end ? text.last(most) : text.first(most);
}

Passage joined(std::initializer_list<Tokens> parts) {
  Passage passage;
  for (const Tokens part : parts)
    passage.tokens.insert(passage.tokens.end(), part.begin(), part.end());
  return passage;
}

}  // namespace

int special_tokens_in(const Tokenizer& tokenizer, bool pair) {
  const auto& frame = tokenizer.pair_frame();
  return static_cast<int>(pair ? frame.before.size() + frame.between.size() + frame.after.size()
                               : tokenizer.prefix().size() + tokenizer.suffix().size());
}

Passage frame_text(const Tokenizer& tokenizer, Tokens text,
                   const std::optional<Truncation>& truncation) {
  if (truncation)
    text = cut(text, truncation->most_tokens - special_tokens_in(tokenizer, false), *truncation);
  return joined({tokenizer.prefix(), text, tokenizer.suffix()});
}

Passage frame_pair(const Tokenizer& tokenizer, Tokens first, Tokens second,
                   const std::optional<Truncation>& truncation) {
  if (truncation) {
    const size_t room = truncation->most_tokens - special_tokens_in(tokenizer, true);
    const bool first_is_longer = first.size() > second.size();
    Tokens& shorter = first_is_longer ? second : first;
    Tokens& longer = first_is_longer ? first : second;
    shorter = cut(shorter, room / 2, *truncation);
    longer = cut(longer, room - shorter.size(), *truncation);
  }
  const auto& frame = tokenizer.pair_frame();
  Passage passage = joined({frame.before, first, frame.between, second, frame.after});
  if (frame.second_type > 0)
    passage.typed_from =
        static_cast<int>(frame.before.size() + first.size() + frame.between.size());
  return passage;
}

}  // namespace tandem::retrieval
