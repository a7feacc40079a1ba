#pragma once

#include "models/builder/model_builder.h"

// Embeds the last few tokens together, by rows of a table that hashes of them choose. The table is
// far larger than what a step reads of it, so it stays in the model's files.
namespace tandem {

// It starts with its size and has no padding, as a node's settings must.
struct NgramHashes {
  static constexpr int kLongest = 8;
  static constexpr int kMostHeads = 128;

  uint32_t size = sizeof(NgramHashes);
  int32_t longest = 0;  // Each length from 2 to this has `heads_each` heads.
  int32_t heads_each = 0;
  int32_t end_token = 0;  // It stands for every token before it, and before the first.
  int64_t tokens_at = 0;  // Where a page holds its own 32 tokens.
  int64_t multipliers[kLongest] = {};
  int64_t head_rows[kMostHeads] = {};
  int64_t first_rows[kMostHeads] = {};

  [[nodiscard]] int heads() const { return (longest - 1) * heads_each; }
};

// `index` counts the model's layers that have such a table.
NgramHashes read_ngram_hashes(Config& config, int vocab_size, int index);

// Gives the heads' rows side by side.
Value embed_ngrams(const Scope& layer, const NgramHashes& hashes, int row_width);

}  // namespace tandem
