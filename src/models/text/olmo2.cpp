// OLMo 2 normalises each block's output and not its input, and normalises Q and K over all their
// heads at once.

#include "models/architectures.h"
#include "models/layers/transformer.h"

namespace tandem {
namespace {

constexpr TransformerDefaults kOlmo2Defaults{.vocab_size = 50304,
                                             .mlp_size = 11008,
                                             .context_length = 2048,
                                             .norm_epsilon = 1e-5,
                                             .end_token = 50279};

}  // namespace

void record_olmo2(ModelBuilder& m) {
  TransformerConfig c = read_transformer_config(m, kOlmo2Defaults);
  c.attention.qkv_bias = c.attention.output_bias = read_bias(m.config(), "attention_bias");
  c.attention.qk_norm = QkNorm::all_heads;

  auto [x, output] = embed(m, c);
  const Value angles = rope_table(m, c.rope);
  for (int i = 0; i < c.layers; ++i) {
    const Scope layer = m.begin_layer(i, x);
    Value h = attention(layer, c.attention_of(i), angles, x);
    x = x + rms_norm(layer, h, kPostAttentionNorm, c.norm);
    h = gated_mlp(layer, c.mlp_of(i), x);
    x = x + rms_norm(layer, h, kPostMlpNorm, c.norm);
  }
  lm_head(m, final_norm(m, c, x), output);
}

}  // namespace tandem
