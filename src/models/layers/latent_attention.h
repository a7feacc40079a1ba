#pragma once

#include "models/builder/model_builder.h"

// Multi-head latent attention. The cache holds one latent and one rotary key for all the heads.
//
// It always runs in the absorbed form: a head's key matrix is folded into its query, and its value
// matrix is applied to the weighted latents. Expanding the latents would be less work in a long
// prompt, but rounds differently.
namespace tandem {

struct LatentConfig {
  int query_rank = 0;  // If 0, the queries come straight from the layer's input.
  int rank = 512;
  int plain_dim = 128;  // The part of a query that does not turn.
  int value_dim = 128;
  int heads = 0;
  int rotary_dim = 0;
  bool paired = true;  // RoPE turns adjacent pairs.
  Bias bias = Bias::no;
  float scale = 0;
};

// `defaults` has the first four sizes, for a config.json that leaves them out.
LatentConfig read_latent_config(Config& config, const TransformerConfig& c, LatentConfig defaults);

struct Latents {
  Value queries;  // What the queries are projected from.
  Value latent;
  Value key;
};

Latents project_latents(const Scope& layer, const LatentConfig& l, Value angles, Value h);

// Caches the latents, attends to all or to the chosen, and applies the output matrix.
Value latent_attention(const Scope& layer, const LatentConfig& l, Value angles,
                       const Latents& latents, const std::optional<Choice>& choice);

}  // namespace tandem
