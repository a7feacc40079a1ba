#pragma once

#include <string_view>
#include <vector>

#include "text/tokenizer/vocabulary.h"

namespace tandem {

// Turns one pre-tokenized word into tokens. This is the step in which families of tokenizers
// differ.
class WordModel {
 public:
  virtual ~WordModel() = default;

  // Appends to `ids`. The word is valid UTF-8 and not empty.
  virtual void encode(const Vocabulary& vocabulary, std::string_view word,
                      std::vector<TokenId>& ids) const = 0;
};

}  // namespace tandem
