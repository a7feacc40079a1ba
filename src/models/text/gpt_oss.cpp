// gpt-oss: experts with biases and capped gates, a window in every other layer, and attention
// sinks.

#include "models/architectures.h"
#include "models/layers/experts.h"
#include "models/layers/transformer.h"

namespace tandem {
namespace {

constexpr TransformerDefaults kGptOssDefaults{.vocab_size = 201088,
                                              .hidden_size = 2880,
                                              .mlp_size = 2880,
                                              .layers = 36,
                                              .heads = 64,
                                              .kv_heads = 8,
                                              .head_dim = 64,
                                              .context_length = 131072,
                                              .norm_epsilon = 1e-5,
                                              .rope_base = 150000,
                                              .has_only_experts = true};

TransformerConfig read_gpt_oss(ModelBuilder& m) {
  Config& config = m.config();
  TransformerConfig c = read_transformer_config(m, kGptOssDefaults);
  c.attention.qkv_bias = c.attention.output_bias = read_bias(config, "attention_bias", true);
  read_periodic_windows(config, c, 128, 2);
  if (config.is_gguf()) {
    // Older files have no key for this.
    c.rope.scaling.truncate = config.gguf().boolean("rope.scaling.yarn_truncate").value_or(false);
  } else if (config.json("rope_scaling").is_unset_or("null") &&
             !config.json("rope_parameters").is_set()) {
    c.rope.scaling = {
        .kind = RopeScaling::Kind::yarn, .factor = 32, .original_context = 4096, .truncate = false};
  }
  return c;
}

ExpertsConfig read_gpt_oss_experts(Config& config, const TransformerConfig& c) {
  ExpertsConfig e = read_experts(config, c,
                                 {.count = 128,
                                  .used = 4,
                                  .size = 2880,
                                  .size_key = {"intermediate_size", "expert_feed_forward_length"}});
  e.activation = TANDEM_GELU_QUICK;  // transformers ignores the file's hidden_act too.
  e.limit =
      static_cast<float>(number_in(config.json("swiglu_limit"), bounds::kPositive).value_or(7));
  if (!config.json("swiglu_alpha").is_unset_or("1.702"))
    config.json("swiglu_alpha").refuse("Use 1.702.");
  e.bias = Bias::yes;
  e.router.transformers = "mlp.router";
  e.transposed_and_interleaved = true;
  return e;
}

Value attention_with_sinks(const Scope& layer, const AttentionConfig& a, Value angles, Value h) {
  const Qkv qkv = place_qk(layer, a, angles, project_qkv(layer, a, h));
  const Vector& sinks =
      layer.model().vector(layer.tensor({"self_attn.sinks", "attn_sinks.weight"}, {a.heads}));
  return attention_output(layer, a, attend(a, qkv.q, cache_keys(layer, a, qkv.k, qkv.v), &sinks));
}

}  // namespace

void record_gpt_oss(ModelBuilder& m) {
  const TransformerConfig c = read_gpt_oss(m);
  const ExpertsConfig e = read_gpt_oss_experts(m.config(), c);
  m.description().draft_base = c;
  m.description().draft_base->mlp.size = e.size;

  auto [x, output] = embed(m, c);
  const Value angles = rope_table(m, c.rope);
  for (int i = 0; i < c.layers; ++i) {
    const Scope layer = m.begin_layer(i, x);
    Value h = rms_norm(layer, x, kAttentionNorm, c.norm);
    x = x + attention_with_sinks(layer, c.attention_of(i), angles, h);
    h = rms_norm(layer, x, kPostAttentionNorm, c.norm);
    x = x + mixture(layer, e, h);
  }
  lm_head(m, final_norm(m, c, x), output);
}

}  // namespace tandem
