#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/checkpoint.h"
#include "text/tokenizer.h"

namespace tandem::speech {

struct Language {
  std::string code;  // As "de".
  std::string name;  // As "german".
  TokenId token = 0;

  [[nodiscard]] bool has_spaces() const;
};

// A speech model's tokens. Text comes first, then control tokens from `end` on, and then
// timestamps.
struct Vocabulary {
  // Throws if the tokenizer lacks one of them.
  Vocabulary(const Checkpoint& checkpoint, std::shared_ptr<const Tokenizer> own,
             const std::string& name);

  // Takes a code, a name or a tag such as "de-CH". One that the model lacks is a RequestError.
  [[nodiscard]] const Language& language(std::string_view given) const;
  // Leaves out whatever is not text. The result is valid UTF-8.
  [[nodiscard]] std::string text(std::span<const TokenId> tokens) const;

  std::shared_ptr<const Tokenizer> tokenizer;
  TokenId end = 0;
  TokenId start = 0;
  TokenId translate = 0;
  TokenId transcribe = 0;
  TokenId earlier_text = 0;
  TokenId no_speech = 0;
  TokenId no_timestamps = 0;
  TokenId first_timestamp = 0;
  bool is_multilingual = false;
  std::vector<Language> languages;
  std::vector<TokenId> suppressed;
};

}  // namespace tandem::speech
