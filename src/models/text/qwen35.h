#pragma once

#include "models/layers/experts.h"
#include "models/text/llama.h"

// The parts of Qwen3.5 that Qwen4 keeps.
namespace tandem {

inline constexpr TransformerDefaults kQwen35MoeDefaults{
    .keys = {.mlp_size = "shared_expert_intermediate_size"},
    .vocab_size = 248320,
    .hidden_size = 2048,
    .mlp_size = 512,
    .layers = 40,
    .heads = 16,
    .kv_heads = 2,
    .head_dim = 256,
    .context_length = 32768,
    .rope_base = 0,
    .has_only_experts = true,
    .is_hybrid = true};

TransformerConfig read_qwen35(ModelBuilder& m, const TransformerDefaults& defaults);

// `attending` is what config.json may call the other layers.
std::vector<bool> read_recurrent_layers(Config& config, const TransformerConfig& c,
                                        std::string_view attending = "full_attention");

// Applies the gates that lie among the queries, and the output matrix.
Value gate_attention(const Scope& layer, const AttentionConfig& a, Value h, Value attended);

// Returns the block of experts, with their gated shared one.
Block qwen35_mixture(ModelBuilder& m, const TransformerConfig& c, ExpertsConfig e);

}  // namespace tandem
