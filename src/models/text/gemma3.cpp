// Gemma 3, and EmbeddingGemma, in which every token also sees those after it.

#include "models/architectures.h"
#include "models/text/gemma.h"

namespace tandem {
namespace {

void read_json_ropes(Config& config, GemmaConfig& c) {
  const JsonValue both = config.json("rope_parameters");
  for (const auto& [key, value] : both.members()) {
    if (!key.ends_with("_attention")) value.refuse("Give it for each kind of attention.");
  }
  const JsonValue local = both["sliding_attention"];
  refuse_rope_variants(local, {});
  if (rope_type(local).string().value_or("default") != "default")
    rope_type(local).refuse("Use a model whose layers with a window have plain positions.");
  const JsonValue local_base = first_set(local["rope_theta"], config.json("rope_local_base_freq"));
  c.window_rope.base = number_in(local_base, bounds::kRopeBase).value_or(10000);

  const JsonValue global = first_set(config.json("rope_scaling"), both["full_attention"]);
  const JsonValue base =
      first_set(first_set(global["rope_theta"], both["full_attention"]["rope_theta"]),
                config.json("rope_theta"));
  c.rope.base = number_in(base, bounds::kRopeBase).value_or(1e6);
  const bool proportional = rope_type(global).string() == "proportional";
  refuse_rope_variants(global, {.share = proportional ? 1.0 : 0.0});
  if (!proportional) {
    c.rope.scaling = read_rope_scaling(config, global, c.context_length);
    return;
  }
  c.rope.turning_share = number_in(global["partial_rotary_factor"], kRotaryShare).value_or(1);
  c.rope.scaling.kind = RopeScaling::Kind::linear;
  c.rope.scaling.factor = number_in(global["factor"], bounds::kRopeFactor).value_or(1);
}

}  // namespace

std::optional<float> read_gemma_scale(Config& config, const GemmaConfig& c, int largest_layers) {
  if (!config.is_gguf()) {
    const JsonValue scalar = config.json("query_pre_attn_scalar");
    return static_cast<float>(1 / std::sqrt(number_in(scalar, bounds::kPositive).value_or(256)));
  }
  if (c.layers != largest_layers) return std::nullopt;
  return std::sqrt(static_cast<float>(c.attention.heads) / c.hidden_size);
}

GemmaConfig read_gemma_config(ModelBuilder& m, const TransformerDefaults& defaults) {
  Config& config = m.config();
  GemmaConfig c{read_transformer_config(m, defaults), {}, {}};
  c.attention.qkv_bias = c.attention.output_bias = read_bias(config, "attention_bias");
  c.attention.qk_norm = QkNorm::each_head;
  c.logits.cap =
      static_cast<float>(config
                             .number({"final_logit_softcapping", "final_logit_softcapping"},
                                     {0, bounds::kPositive.most})
                             .value_or(0));
  // Text stays causal when only images see ahead.
  const JsonValue ahead = config.json("use_bidirectional_attention");
  const bool is_causal = ahead.is_unset_or("false") || ahead.is_unset_or(R"("vision")");
  if (!is_causal && !m.is_encoder())
    ahead.refuse(
        "Use a model that generates text, or one with the modules.json that it embeds by.");
  c.attention.causal = is_causal && m.info().architecture != "gemma-embedding";
  if (!c.attention.causal) config.gguf().ignore("attention.causal");

  if (config.is_gguf()) {
    c.rope = read_rope(config, c, {});
    c.window_rope.base =
        config.gguf().number("rope.freq_base_swa", bounds::kRopeBase).value_or(10000);
  } else {
    read_json_ropes(config, c);
  }
  c.rope.dimensions = c.window_rope.dimensions = c.attention.head_dim;
  return c;
}

void record_gemma3(ModelBuilder& m) {
  GemmaConfig c = read_gemma_config(m, kGemma3Defaults);
  read_periodic_windows(m.config(), c, 4096, kGemmaWindowPeriod);
  c.norm.zero_centered = true;
  c.attention.scale = read_gemma_scale(m.config(), c, 62);
  c.attention.sees_ahead = m.takes_images();
  record_gemma_layers(m, c);
}

void record_gemma_layers(ModelBuilder& m, const GemmaConfig& c) {
  m.description().draft_base = c;
  auto [x, output] = embed(m, c);
  x = with_images(m, root_of(c.hidden_size) * x, {.sees_ahead = true});
  const Value global_angles = rope_table(m, c.rope);
  const Value window_angles = rope_table(m, c.window_rope, /*scalable=*/false);
  for (int i = 0; i < c.layers; ++i) {
    const Scope layer = m.begin_layer(i, x);
    Value h = rms_norm(layer, x, kAttentionNorm, c.norm);
    h = attention(layer, c.attention_of(i), c.windows[i] > 0 ? window_angles : global_angles, h);
    x = x + rms_norm(layer, h, kPostAttentionNorm, c.norm);

    h = gated_mlp(layer, c.mlp_of(i), rms_norm(layer, x, kGemmaMlpNorm, c.norm));
    x = x + rms_norm(layer, h, kPostMlpNorm, c.norm);
  }
  lm_head(m, final_norm(m, c, x), output, c.logits);
}

}  // namespace tandem
