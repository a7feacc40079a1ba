#pragma once

#include <string>
#include <vector>

#include "base/token.h"
#include "text/tokenizer.h"

namespace tandem {

struct DecodeOptions {
  // True if the tokens continue a raw prompt, so a space before the first word belongs to the text.
  bool continuation = false;
  // True keeps special tokens and end tokens in the text. Otherwise they are left out.
  bool keep_special = false;
  // These tokens are always kept in the text, so that a parser can see them.
  std::vector<TokenId> spelled{};
};

// Turns a stream of tokens into text. Every chunk is valid UTF-8: a character that spans tokens
// is held until it is whole, and bytes that cannot be part of one become U+FFFD.
class Detokenizer {
 public:
  // The tokenizer must outlive this.
  explicit Detokenizer(const Tokenizer& tokenizer, DecodeOptions options = {});

  // Returns the text that this token completes, which may be empty.
  [[nodiscard]] std::string push(TokenId id);

  // Whether push() leaves this token out, as a special token or an end token.
  [[nodiscard]] bool skips(TokenId id) const;

  // Returns U+FFFD if the stream ended inside a character, and otherwise an empty string.
  [[nodiscard]] std::string finish();

 private:
  const Tokenizer* tokenizer_;
  bool keep_special_;
  std::vector<TokenId> spelled_;
  bool strip_space_;
  std::string held_;
};

}  // namespace tandem
