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

// Records one of a layer's two blocks, from its normalised input.
using Block = std::function<Value(const Scope& layer, int index, Value h)>;

// What differs from Llama's layers, which have attention with RoPE and then a gated MLP.
struct LayerBlocks {
  Block mixer = nullptr;
  Block mlp = nullptr;
  Name mixer_norm = kAttentionNorm;
  Name mlp_norm = kMlpNorm;
  std::optional<RopeAxes> axes = std::nullopt;
  int image_layers = 0;        // See ImageInput::added_layers.
  bool may_have_head = false;  // See record_head_instead().
};

// Records Llama's forward pass.
void record_llama_layers(ModelBuilder& m, const TransformerConfig& c,
                         const LayerBlocks& blocks = {});

}  // namespace tandem
