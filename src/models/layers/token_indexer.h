#pragma once

#include "models/builder/model_builder.h"

// DeepSeek's sparse attention: a small indexer scores every earlier token, and attention reads only
// the best.
namespace tandem {

struct TokenIndexer {
  int heads = 0;
  bool paired = false;  // RoPE turns adjacent pairs.
  int dim = 0;
  int rotary_dim = 0;
  int chosen = 0;
  // A layer without an indexer of its own takes the choice of the last that had one.
  std::vector<bool> in_layer{};
};

// `defaults` has the first two settings.
TokenIndexer read_token_indexer(ModelBuilder& m, const TransformerConfig& c, TokenIndexer defaults);

// `queries` is the latent that attention's own queries are projected from.
Choice choose_tokens(const Scope& layer, const TokenIndexer& indexer, Value angles, Value h,
                     Value queries);

}  // namespace tandem
