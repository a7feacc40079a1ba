// Gemma 3 and 4, which have a norm after each block as well as before it. Gemma 4 also normalises
// values, and may share keys between layers, have experts beside its MLP, and give each layer an
// embedding of its own.

#include <cmath>

#include "models/architectures.h"

namespace tandem {
namespace {

float root_of(int size) { return std::sqrt(static_cast<float>(size)); }

// Those of all the layers, side by side.
Value layer_inputs(Recorder& g, Parts& w, Value x) {
  const Value projected = g.linear(x, w.linear("per_layer_model_proj"));
  const Value normalized = g.rms_norm(g.scale(projected, 1 / root_of(w.config().hidden_size)),
                                      w.norm("per_layer_proj_norm"));
  const Value embedded = g.embed_tokens(w.matrix("per_layer_token_embd"));
  return g.scale(normalized + g.scale(embedded, root_of(w.config().layer_input_size)),
                 1 / root_of(2));
}

Value gemma4_attention(Recorder& g, Parts& w, int layer, Value h) {
  const std::string at = layer_prefix(layer);
  const LayerShape& shape = w.config().shapes[layer];
  const auto placed = [&](Value heads, const char* norm) {
    return w.rope(g, layer, g.rms_norm(heads, w.norm(at + norm)));
  };
  Value q = g.linear(h, w.linear(at + "attn_q"));
  if (shape.shares_kv) return w.attention(g, layer, placed(q, "attn_q_norm"));
  const Value k = g.linear(h, w.linear(at + "attn_k"));
  Value v = w.has(at + "attn_v") ? g.linear(h, w.linear(at + "attn_v")) : k;
  v = g.rms_norm(v, {&w.vector(std::vector(shape.head_dim, 1.0F)), w.config().norm_epsilon});
  q = placed(q, "attn_q_norm");
  return w.self_attention(g, layer, q, placed(k, "attn_k_norm"), v);
}

Value beside_experts(Recorder& g, Parts& w, int layer, Value x, Value dense) {
  const std::string at = layer_prefix(layer);
  std::vector<float> gains = w.values(at + "ffn_gate_inp.scale");
  for (float& gain : gains) gain /= root_of(w.config().hidden_size);
  const Value routed = g.rms_norm(x, {&w.vector(gains), w.config().norm_epsilon});
  Value sparse = w.experts(g, layer, routed, g.rms_norm(x, w.norm(at + "pre_ffw_norm_2")));
  sparse = g.rms_norm(sparse, w.norm(at + "post_ffw_norm_2"));
  return g.rms_norm(dense, w.norm(at + "post_ffw_norm_1")) + sparse;
}

Value from_layer_input(Recorder& g, Parts& w, int layer, Value x, Value inputs) {
  const std::string at = layer_prefix(layer);
  const int size = w.config().layer_input_size;
  const Value own = w.wanted_rows(g, layer, g.slice(inputs, layer * size, size));
  const Value gate = g.activate(g.linear(x, w.linear(at + "inp_gate")), w.activation());
  const Value projected = g.linear(gate * own, w.linear(at + "proj"));
  return g.rms_norm(projected, w.norm(at + "post_norm"));
}

}  // namespace

Value record_gemma(Recorder& g, Parts& w) {
  const ModelConfig& config = w.config();
  const bool is_fourth = config.architecture == "gemma4";
  Value x = g.scale(g.embed_tokens(w.matrix("token_embd")), root_of(config.hidden_size));
  const auto inputs =
      config.layer_input_size > 0 ? std::optional(layer_inputs(g, w, x)) : std::nullopt;

  for (int layer = 0; layer < config.layers; ++layer) {
    const std::string at = layer_prefix(layer);
    w.mark_residual(x);

    Value h = g.rms_norm(x, w.norm(at + "attn_norm"));
    h = w.wanted_rows(g, layer, (is_fourth ? gemma4_attention : record_attention)(g, w, layer, h));
    h = g.linear(h, w.linear(at + "attn_output"));
    x = w.wanted_rows(g, layer, x);
    x = x + g.rms_norm(h, w.norm(at + "post_attention_norm"));

    h = w.mlp(g, layer, g.rms_norm(x, w.norm(at + "ffn_norm")));
    if (config.shapes[layer].sparse) h = beside_experts(g, w, layer, x, h);
    x = x + g.rms_norm(h, w.norm(at + "post_ffw_norm"));

    if (inputs) x = x + from_layer_input(g, w, layer, x, *inputs);
    if (is_fourth) x = g.scale(x, w.values(at + "layer_output_scale.weight").front());
  }
  w.mark_residual(x);
  return g.rms_norm(x, w.norm("output_norm"));
}

}  // namespace tandem
