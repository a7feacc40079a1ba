// Qwen3.5. Most layers are Gated DeltaNet, and the others gate their attention. With experts, every
// token also passes a shared one.

#include "models/architectures.h"

namespace tandem {
namespace {

Value gated_attention(Recorder& g, Parts& w, int layer, Value h) {
  const Value attended = record_attention(g, w, layer, h);
  const Value gate = g.linear(h, w.linear(layer_prefix(layer) + "attn_gate"));
  return attended * g.activate(gate, TANDEM_SIGMOID);
}

Value shared_and_routed(Recorder& g, Parts& w, int layer, Value h) {
  const Value routed = w.experts(g, layer, h, h);
  const Value shared = w.mlp(g, layer, h, "_shexp");
  const Value gate = g.linear(h, w.linear(layer_prefix(layer) + "ffn_gate_inp_shexp"));
  return routed + shared * g.activate(gate, TANDEM_SIGMOID);
}

}  // namespace

Value record_qwen35(Recorder& g, Parts& w) {
  Value x = g.embed_tokens(w.matrix("token_embd"));

  for (int layer = 0; layer < w.config().layers; ++layer) {
    const std::string at = layer_prefix(layer);
    const LayerShape& shape = w.config().shapes[layer];
    w.mark_residual(x);

    Value h = g.rms_norm(x, w.norm(at + "attn_norm"));
    h = shape.recurrent ? w.delta_net(g, layer, h) : gated_attention(g, w, layer, h);
    h = w.wanted_rows(g, layer, h);
    x = w.wanted_rows(g, layer, x);
    x = x + g.linear(h, w.linear(at + (shape.recurrent ? "ssm_out" : "attn_output")));

    h = g.rms_norm(x, w.norm(at + "post_attention_norm"));
    x = x + (shape.sparse ? shared_and_routed(g, w, layer, h) : w.mlp(g, layer, h));
  }
  w.mark_residual(x);
  return g.rms_norm(x, w.norm("output_norm"));
}

}  // namespace tandem
