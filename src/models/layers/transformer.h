#pragma once

#include "models/layers/attention.h"
#include "models/layers/mlp.h"
#include "models/layers/norm.h"
#include "models/layers/rope.h"
#include "models/layers/windows.h"

// The two ends of a transformer. With the layers that this includes, it is all that the file of a
// dense model needs.
namespace tandem {

inline constexpr Name kEmbedding{"embed_tokens", "token_embd"};
inline constexpr Name kFinalNorm{"norm", "output_norm"};
inline constexpr Name kOutput{"lm_head", "output"};

// Reads the settings, and tells the builder the model's sizes.
TransformerConfig read_transformer_config(ModelBuilder& m, const TransformerDefaults& defaults);

struct Embedded {
  Value x;
  // The matrix that gives logits, which may be the embedding. For a reranker, it gives the score.
  Linear output;
};

// Looks up the step's tokens. It also chooses the output matrix, since the two may be tied.
Embedded embed(ModelBuilder& m, const TransformerConfig& c, Name name = kEmbedding);

// Lets a vision tower's rows take the place of their tokens' embeddings.
Value with_images(ModelBuilder& m, Value embedded, const ImageInput& input = {});

// Ends the layers with the usual RMS norm.
Value final_norm(ModelBuilder& m, const TransformerConfig& c, Value x);

struct LogitConfig {
  float scale = 1;
  float cap = 0;  // Above 0, logits pass through a tanh of this height.
};

// Offers the final hidden states, and their logits unless the model only embeds.
void lm_head(ModelBuilder& m, Value hidden, const Linear& output, const LogitConfig& logits = {});

}  // namespace tandem
