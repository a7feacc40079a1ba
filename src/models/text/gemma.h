#pragma once

#include <cmath>

#include "models/layers/transformer.h"

// What Gemma 3 and 4 share. Both have a norm after each block as well as before it, and a RoPE of
// their own in the layers with a window.
namespace tandem {

inline constexpr Name kGemmaMlpNorm{"pre_feedforward_layernorm", "ffn_norm"};

inline constexpr TransformerDefaults kGemma3Defaults{.keys = {.activation = "hidden_activation"},
                                                     .vocab_size = 262208,
                                                     .hidden_size = 2304,
                                                     .mlp_size = 9216,
                                                     .layers = 26,
                                                     .heads = 8,
                                                     .kv_heads = 4,
                                                     .head_dim = 256,
                                                     .context_length = 131072,
                                                     .activation = TANDEM_GELU_TANH,
                                                     .rope_base = 0,
                                                     .end_token = 1,
                                                     .tied = true};

inline constexpr int kGemmaWindowPeriod = 6;

struct GemmaConfig : TransformerConfig {
  Rope window_rope;  // `rope` is for the layers without a window.
  LogitConfig logits;
};

// It leaves the windows to the caller.
GemmaConfig read_gemma_config(ModelBuilder& m, const TransformerDefaults& defaults);

inline float root_of(int size) { return std::sqrt(static_cast<float>(size)); }

}  // namespace tandem
