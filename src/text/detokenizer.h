#pragma once

#include <string>
#include <vector>

#include "base/token.h"
#include "text/tokenizer.h"

namespace tandem {

struct DecodeOptions {
  // The tokens continue a raw prompt, so a space before the first word belongs to the text.
  bool continuation = false;
  // Spell out special tokens and end tokens, which are otherwise left out.
  bool keep_special = false;
  // Spell out these in any case, for a parser to see.
  std::vector<TokenId> spelled{};  // NOLINT(readability-redundant-member-init): it may be left out.
};

// Turns a stream of tokens into text. Every chunk is valid UTF-8: a character that spans tokens
// is held until it is whole, and bytes that cannot be part of one become U+FFFD.
class Detokenizer {
 public:
  // The tokenizer must outlive this.
  explicit Detokenizer(const Tokenizer& tokenizer, DecodeOptions options = {});

  // The text that this token completes, which may be none.
  [[nodiscard]] std::string push(TokenId id);

  // Whether push() leaves this token out, as a special token or an end token.
  [[nodiscard]] bool skips(TokenId id) const;

  // U+FFFD if the stream ended inside a character, else nothing.
  [[nodiscard]] std::string finish();

 private:
  const Tokenizer* tokenizer_;
  bool keep_special_;
  std::vector<TokenId> spelled_;
  bool strip_space_;
  std::string held_;
};

}  // namespace tandem
