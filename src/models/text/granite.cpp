// Granite is Llama with four multipliers: for the embedding, the attention scores, each block's
// output and the logits.

#include "models/architectures.h"
#include "models/layers/transformer.h"

namespace tandem {
namespace {

constexpr TransformerDefaults kGraniteDefaults{
    .vocab_size = 32000, .mlp_size = 11008, .context_length = 2048, .end_token = 2};

}  // namespace

void record_granite(ModelBuilder& m) {
  Config& config = m.config();
  TransformerConfig c = read_transformer_config(m, kGraniteDefaults);
  c.attention.qkv_bias = c.attention.output_bias = read_bias(config, "attention_bias");
  c.attention.interleaved_in_gguf = true;
  c.mlp.bias = read_bias(config, "mlp_bias");
  // For this architecture, GGUF uses that key to turn RoPE off.
  config.gguf().allow_only_true("rope.scaling.finetuned");

  const auto factor = [&](Key key, double otherwise) {
    return static_cast<float>(config.number(key, bounds::kPositive).value_or(otherwise));
  };
  c.attention.scale = factor({"attention_multiplier", "attention.scale"},
                             m.is_gguf() ? usual_attention_scale(c.attention.head_dim) : 1);
  const float embedding = factor({"embedding_multiplier", "embedding_scale"}, 1);
  const float branch = factor({"residual_multiplier", "residual_scale"}, 1);
  const float logit_divisor = factor({"logits_scaling", "logit_scale"}, 1);

  auto [x, output] = embed(m, c);
  x = embedding * x;
  const Value angles = rope_table(m, c.rope);
  for (int i = 0; i < c.layers; ++i) {
    const Scope layer = m.begin_layer(i, x);
    Value h = rms_norm(layer, x, kAttentionNorm, c.norm);
    x = x + branch * attention(layer, c.attention_of(i), angles, h);
    h = rms_norm(layer, x, kMlpNorm, c.norm);
    x = x + branch * gated_mlp(layer, c.mlp_of(i), h);
  }
  lm_head(m, final_norm(m, c, x), output, {.scale = 1 / logit_divisor});
}

}  // namespace tandem
