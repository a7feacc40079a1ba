#pragma once

#include <string_view>
#include <vector>

#include "text/tokenizer/piece_trie.h"
#include "text/tokenizer/word_model.h"

namespace tandem {

struct WordPieceOptions {
  TokenId unknown = 0;
  std::string_view continuation = "##";  // It begins each token that continues a word.
  size_t max_word_characters = 100;      // A longer word is unknown.
};

// BERT's model, which repeatedly takes the longest token that fits. If no token fits some part of a
// word, the whole word is unknown.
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
