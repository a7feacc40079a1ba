// Qwen2 is Llama with biases on Q, K and V. Qwen3 has a norm on each head of Q and K instead, and
// Qwen3-MoE has experts.

#include <algorithm>

#include "models/architectures.h"
#include "models/layers/experts.h"
#include "models/text/llama.h"

namespace tandem {
namespace {

constexpr TransformerDefaults kQwen2Defaults{
    .vocab_size = 151936, .mlp_size = 22016, .kv_heads = 32, .context_length = 32768};

constexpr TransformerDefaults kQwen3MoeDefaults{.vocab_size = 151936,
                                                .hidden_size = 2048,
                                                .mlp_size = 6144,
                                                .layers = 24,
                                                .kv_heads = 4,
                                                .context_length = 32768,
                                                .has_only_experts = true};

// GGUF cannot say which layers slide, so a window there stays unread and is refused.
void read_qwen_windows(Config& config, TransformerConfig& c, bool only_upper_layers) {
  if (config.is_gguf()) return;
  config.json(kWindowKey.json);  // Files keep a size even when it is off.
  const bool slides = config.json("use_sliding_window").boolean().value_or(false);
  const int64_t first =
      only_upper_layers ? config.json("max_window_layers").integer().value_or(28) : 0;
  set_windows(config, c, slides ? read_window(config, c, 4096) : 0,
              static_cast<int>(std::clamp<int64_t>(first, 0, c.layers)));
}

TransformerConfig read_qwen3(ModelBuilder& m, const TransformerDefaults& defaults) {
  TransformerConfig c = read_transformer_config(m, defaults);
  c.attention.qkv_bias = c.attention.output_bias = read_bias(m.config(), "attention_bias");
  c.attention.qk_norm = QkNorm::each_head;
  read_qwen_windows(m.config(), c, !defaults.has_only_experts);
  return c;
}

// A layer has either experts or a plain MLP.
std::vector<bool> read_sparse_layers(Config& config, int layers) {
  const int step = integer_in(config.json("decoder_sparse_step"), bounds::kLayers).value_or(1);
  std::vector<bool> sparse(layers);
  for (int i = 0; i < layers; ++i) sparse[i] = (i + 1) % step == 0;
  for (const JsonValue& dense : config.json("mlp_only_layers").items()) {
    if (const auto i = integer_in(dense, {0, layers - 1.0})) sparse[*i] = false;
  }
  return sparse;
}

// Reads the RoPE of a model that sees, which has axes.
TransformerConfig with_axes(ModelBuilder& m, TransformerConfig c, double base) {
  c.rope = read_rope(m.config(), c, {.base = base, .has_axes = true});
  return c;
}

TransformerDefaults without_rope(TransformerDefaults defaults) {
  defaults.rope_base = 0;
  return defaults;
}

LayerBlocks qwen3_vl_blocks(Config& config, const TransformerConfig& c) {
  const JsonValue taps = config.outer_json("vision_config")["deepstack_visual_indexes"];
  const int listed = taps.is_set() ? static_cast<int>(taps.items().size()) : 3;
  const int added =
      config.gguf().integer("n_deepstack_layers", {0, bounds::kLayers.most}).value_or(listed);
  // The last layer keeps only the rows that need logits.
  return {.axes = RopeAxes{{24, 20, 20}, true}, .image_layers = std::min(added, c.layers - 1)};
}

Block qwen3_mixture(Config& config, const TransformerConfig& c, const ExpertsConfig& e) {
  return
      [&c, e, sparse = read_sparse_layers(config, c.layers)](const Scope& layer, int i, Value h) {
        return sparse[i] ? mixture(layer, e, h) : gated_mlp(layer, c.mlp_of(i), h);
      };
}

}  // namespace

void record_qwen2(ModelBuilder& m) {
  TransformerConfig c = read_transformer_config(m, kQwen2Defaults);
  c.attention.qkv_bias = Bias::yes;
  read_qwen_windows(m.config(), c, true);
  record_llama_layers(m, c);
}

void record_qwen3(ModelBuilder& m) { record_llama_layers(m, read_qwen3(m, kQwen3Defaults)); }

void record_qwen3_moe(ModelBuilder& m) {
  Config& config = m.config();
  const TransformerConfig c = read_qwen3(m, kQwen3MoeDefaults);
  ExpertsConfig e = read_experts(config, c, {.count = 128, .used = 8, .size = 768});
  e.normalized = config.json("norm_topk_prob").boolean().value_or(config.is_gguf());
  record_llama_layers(m, c, {.mlp = qwen3_mixture(config, c, e)});
}

void record_qwen2_vl(ModelBuilder& m) {
  TransformerDefaults defaults = without_rope(kQwen2Defaults);
  defaults.norm_epsilon = 1e-5;
  m.tensors().skip_prefix("visual.");
  TransformerConfig c = with_axes(m, read_transformer_config(m, defaults), 1e6);
  c.attention.qkv_bias = Bias::yes;
  read_qwen_windows(m.config(), c, true);
  record_llama_layers(m, c, {.axes = RopeAxes{{16, 24, 24}, false}});
}

void record_qwen3_vl(ModelBuilder& m) {
  const TransformerConfig c = with_axes(m, read_qwen3(m, without_rope(kQwen3Defaults)), 5e5);
  record_llama_layers(m, c, qwen3_vl_blocks(m.config(), c));
}

void record_qwen3_vl_moe(ModelBuilder& m) {
  Config& config = m.config();
  const TransformerConfig c = with_axes(m, read_qwen3(m, without_rope(kQwen3MoeDefaults)), 5e5);
  ExpertsConfig e = read_experts(config, c, {.count = 60, .used = 4, .size = 1408});
  e.may_be_transposed = true;
  LayerBlocks blocks = qwen3_vl_blocks(config, c);
  blocks.mlp = qwen3_mixture(config, c, e);
  record_llama_layers(m, c, blocks);
}

}  // namespace tandem
