#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/word_model.h"

namespace tandem {

struct BpeOptions {
  // A character outside the vocabulary becomes <0xNN> tokens, else `unknown`, else nothing.
  bool byte_fallback = false;
  std::optional<TokenId> unknown;
  bool fuse_unknown = false;   // A run of such characters is one token.
  bool ignore_merges = false;  // A word that is itself a token is taken whole.
  std::string word_end{};      // The suffix of a word's last character. Only RankedBpe uses it.
};

// BPE by a list of merges, in which the earliest applies first.
class RankedBpe : public WordModel {
 public:
  RankedBpe(size_t merge_count, BpeOptions options);

  // Call these at most `merge_count` times. The second form takes "left right".
  void add_merge(const Vocabulary& vocabulary, std::string_view left, std::string_view right);
  void add_merge(const Vocabulary& vocabulary, std::string_view pair);

  void encode(const Vocabulary& vocabulary, std::string_view word,
              std::vector<TokenId>& ids) const override;

 private:
  struct Merge {
    TokenId left = -1;
    TokenId right = -1;
    TokenId result = -1;
    uint32_t rank = 0;
  };
  [[nodiscard]] size_t slot_of(TokenId left, TokenId right) const;

  BpeOptions options_;
  std::vector<Merge> slots_;  // Open addressing, at most two thirds full.
  uint32_t next_rank_ = 0;
  std::string joined_;  // Reused by add_merge.
};

// SentencePiece's BPE: any two neighbours that spell a token merge, the best score first.
class ScoredBpe : public WordModel {
 public:
  // `scores` has a score for each id of the vocabulary.
  ScoredBpe(std::vector<double> scores, BpeOptions options);

  void encode(const Vocabulary& vocabulary, std::string_view word,
              std::vector<TokenId>& ids) const override;

 private:
  std::vector<double> scores_;
  BpeOptions options_;
};

// Returns tiktoken's BPE for the ids below `size`: any two neighbours that spell a token merge, the
// lowest id first.
std::unique_ptr<const WordModel> make_tiktoken_bpe(size_t size);

}  // namespace tandem
