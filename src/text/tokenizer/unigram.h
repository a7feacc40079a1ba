#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/tokenizer/piece_trie.h"
#include "text/tokenizer/word_model.h"

namespace tandem {

struct UnigramOptions {
  // A run of characters outside the vocabulary becomes <0xNN> tokens, else one `unknown`.
  bool byte_fallback = false;
  std::optional<TokenId> unknown;
};

// SentencePiece's unigram model, which picks the segmentation of a word with the highest total
// score.
class Unigram : public WordModel {
 public:
  // `scores` has a finite score for each id of the vocabulary.
  Unigram(const Vocabulary& vocabulary, std::vector<double> scores, UnigramOptions options);

  void encode(const Vocabulary& vocabulary, std::string_view word,
              std::vector<TokenId>& ids) const override;

 private:
  // The best segmentation of a prefix of the word, given by its last token.
  struct Path {
    double score = 0;
    uint32_t last_size = 0;  // The size is in bytes, and is 0 until a segmentation is found.
    TokenId last = -1;       // -1 for a character outside the vocabulary.
  };
  [[nodiscard]] std::vector<Path> best_paths(const Vocabulary& vocabulary,
                                             std::string_view word) const;
  void append_unknown_reversed(const Vocabulary& vocabulary, std::string_view run,
                               std::vector<TokenId>& ids) const;

  PieceTrie pieces_;
  std::vector<double> scores_;
  double unknown_score_ = 0;
  UnigramOptions options_;
};

}  // namespace tandem
