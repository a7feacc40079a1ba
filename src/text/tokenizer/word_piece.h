#pragma once

#include <string_view>
#include <vector>

#include "text/tokenizer/piece_trie.h"
#include "text/tokenizer/word_model.h"

namespace tandem {

struct WordPieceOptions {
  TokenId unknown = 0;
  std::string_view continuation = "##";  // Begins each token that continues a word.
  size_t max_word_characters = 100;      // A longer word is unknown.
};

// BERT's model: the longest token that fits, again and again. A word with a part that no token
// spells is unknown as a whole.
class WordPiece : public WordModel {
 public:
  WordPiece(const Vocabulary& vocabulary, const WordPieceOptions& options);

  void encode(const Vocabulary& vocabulary, std::string_view word,
              std::vector<TokenId>& ids) const override;

 private:
  PieceTrie starts_;
  PieceTrie continuations_;
  TokenId unknown_;
  size_t max_word_characters_;
};

}  // namespace tandem
