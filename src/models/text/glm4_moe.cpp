// GLM-4.5 is Llama with RoPE on half of each head. After a few dense layers it has experts, chosen
// by sigmoids, and a shared one.

#include "models/architectures.h"
#include "models/layers/experts.h"
#include "models/text/llama.h"

namespace tandem {
namespace {

constexpr TransformerDefaults kGlm4MoeDefaults{.vocab_size = 151552,
                                               .mlp_size = 10944,
                                               .layers = 46,
                                               .heads = 96,
                                               .kv_heads = 8,
                                               .context_length = 131072,
                                               .norm_epsilon = 1e-5,
                                               .rope_base = 0};

}  // namespace

void record_glm4_moe(ModelBuilder& m) {
  Config& config = m.config();
  TransformerConfig c = read_transformer_config(m, kGlm4MoeDefaults);
  c.rope = read_rope(config, c, {.share = 0.5});
  c.attention.qkv_bias = read_bias(config, "attention_bias");
  const Scope sample = m.layer(m.head_target() != nullptr ? c.layers : 0);
  const bool stores_norms = m.is_gguf() && sample.has(c.attention.names.q_norm);
  if (config.json("use_qk_norm").boolean().value_or(stores_norms))
    c.attention.qk_norm = QkNorm::each_head;

  ExpertsConfig e = read_experts(
      config, c,
      {.count = 128, .used = 8, .size = 1408, .count_key = "n_routed_experts", .sigmoid = true});
  e.shared_size =
      e.size * config.integer({"n_shared_experts", "expert_shared_count"}, {0, 64}).value_or(1);
  const std::vector<bool> dense = read_dense_layers(config, c.layers, 1);
  unify_expert_names(m);
  skip_prediction_layers(m, c.layers);

  const auto mlp = [&](const Scope& layer, int i, Value h) {
    return dense[i] ? gated_mlp(layer, c.mlp_of(i), h) : mixture(layer, e, h);
  };
  record_llama_layers(m, c, {.mlp = mlp, .mlp_norm = kPostAttentionNorm, .may_have_head = true});
}

}  // namespace tandem
