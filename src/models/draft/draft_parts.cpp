#include "models/draft/draft_parts.h"

#include <fmt/core.h>

#include <cmath>

#include "models/layers/rope.h"

namespace tandem {

DraftParts::DraftParts(const DraftConfig& config, DraftWeights& weights, StateLayout& state,
                       tandem_type kv_type)
    : config_(config),
      weights_(weights),
      frequencies_(&weights.constant(rope_frequencies(
          {config.layers.head_dim, config.layers.rope_base, config.layers.rope_scaling}))) {
  const ModelConfig& layers = config.layers;
  for (int layer = 0; layer < layers.layers; ++layer) {
    caches_.push_back(&state.add_paged_kv(kv_type, layers.kv_heads, layers.head_dim));
  }
}

std::string DraftParts::prefix(int layer) { return fmt::format("layers.{}.", layer); }

Value DraftParts::rope_table(Recorder& g) {
  return g.rope_table(*frequencies_, rope_amplitude(config_.layers.rope_scaling));
}

Value DraftParts::norm(Recorder& g, const std::string& name, Value x) {
  return g.rms_norm(x, {&weights_.gain(name, g.width(x)), config_.layers.norm_epsilon});
}

Value DraftParts::linear(Recorder& g, const std::string& name, Value x, int64_t outputs) {
  return g.linear(x, {&weights_.matrix(name, outputs, g.width(x))});
}

Value DraftParts::fuse_taps(Recorder& g) {
  const auto tap = [&](size_t index) {
    const Value x = g.input(width());
    return config_.fc_norm ? norm(g, fmt::format("fc_norm.{}", index), x) : x;
  };
  Value joined = tap(0);
  for (size_t index = 1; index < config_.taps.size(); ++index) {
    joined = g.concatenate(joined, tap(index));
  }
  if (config_.norm_before_fc) joined = norm(g, "input_norm", joined);
  return linear(g, "fc", joined, width());
}

Value DraftParts::project_heads(Recorder& g, const std::string& name, Value x, int heads,
                                Value angles) {
  const ModelConfig& layers = config_.layers;
  x = linear(g, name + "_proj", x, heads * layers.head_dim);
  if (config_.type == DraftType::dflash || layers.architecture == "qwen3") {
    x = g.rms_norm(x, {&weights_.gain(name + "_norm", layers.head_dim), layers.norm_epsilon});
  }
  return g.rope(x, angles);
}

void DraftParts::cache(Recorder& g, int layer, Value x, Value angles) {
  const std::string at = prefix(layer) + "self_attn.";
  const Value keys = project_heads(g, at + "k", x, config_.layers.kv_heads, angles);
  g.cache(keys, linear(g, at + "v_proj", x, g.width(keys)), *caches_[layer]);
}

Value DraftParts::attend(Recorder& g, int layer, Value x, Value angles, Mask mask) {
  cache(g, layer, x, angles);
  const Value queries =
      project_heads(g, prefix(layer) + "self_attn.q", x, config_.layers.heads, angles);
  return g.attention(queries, {TANDEM_KEYS_FROM_PAGES, caches_[layer]}, mask,
                     1 / std::sqrt(static_cast<float>(config_.layers.head_dim)));
}

Value DraftParts::finish_layer(Recorder& g, int layer, Value residual, Value attended) {
  const ModelConfig& layers = config_.layers;
  const std::string at = prefix(layer);
  if (layer + 1 == layers.layers) {
    attended = g.output_rows(attended);
    residual = g.output_rows(residual);
  }
  const Value x = residual + linear(g, at + "self_attn.o_proj", attended, width());

  const Value h = norm(g, at + "post_attention_layernorm", x);
  const Value gate =
      g.activate(linear(g, at + "mlp.gate_proj", h, layers.ffn_size),
                 layers.activation == Activation::silu ? TANDEM_SILU : TANDEM_GELU_TANH);
  const Value gated = gate * linear(g, at + "mlp.up_proj", h, layers.ffn_size);
  return x + linear(g, at + "mlp.down_proj", gated, width());
}

Value DraftParts::offer_logits(Recorder& g, Value x) {
  const Value hidden = norm(g, "norm", x);
  g.offer(Capability::hidden_states, hidden);
  g.offer(Capability::logits, g.linear(hidden, {&weights_.head()}));
  return hidden;
}

DraftGraphs record_draft(const DraftConfig& config, DraftWeights& weights, StateLayout& state,
                         tandem_type kv_type) {
  DraftParts parts(config, weights, state, kv_type);
  return config.type == DraftType::eagle3 ? record_eagle3(parts) : record_dflash(parts);
}

}  // namespace tandem
