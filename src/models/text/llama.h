#pragma once

#include "models/layers/transformer.h"

// Llama's shape, which its relatives and the trained drafts share.
namespace tandem {

inline constexpr TransformerDefaults kLlamaDefaults{
    .vocab_size = 32000, .mlp_size = 11008, .context_length = 2048, .end_token = 2};

inline constexpr TransformerDefaults kQwen3Defaults{.vocab_size = 151936,
                                                    .mlp_size = 22016,
                                                    .kv_heads = 32,
                                                    .head_dim = 128,
                                                    .context_length = 32768};

// Records a layer's second block, from its normalised input.
using MlpBlock = std::function<Value(const Scope& layer, int index, Value h)>;

// Records Llama's forward pass. By default the second block of each layer is a gated MLP.
void record_llama_layers(ModelBuilder& m, const TransformerConfig& c,
                         const MlpBlock& mlp = nullptr);

}  // namespace tandem
