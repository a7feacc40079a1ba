// GPT-2: learned positions, LayerNorm, and an MLP without a gate.

#include "models/architectures.h"

namespace tandem {

Value record_gpt2(Recorder& g, Parts& w) {
  Value x = g.embed_tokens(w.matrix("token_embd"));
  x = x + g.embed_positions(w.matrix("position_embd"));

  for (int layer = 0; layer < w.config().layers; ++layer) {
    const std::string at = layer_prefix(layer);
    w.mark_residual(x);

    Value h = g.layer_norm(x, w.norm(at + "attn_norm"));
    const Value q = g.linear(h, w.linear(at + "attn_q"));
    const Value k = g.linear(h, w.linear(at + "attn_k"));
    const Value v = g.linear(h, w.linear(at + "attn_v"));
    const Value attended = w.wanted_rows(g, layer, w.self_attention(g, layer, q, k, v));
    x = w.wanted_rows(g, layer, x);
    x = x + g.linear(attended, w.linear(at + "attn_output"));

    h = g.layer_norm(x, w.norm(at + "ffn_norm"));
    h = g.activate(g.linear(h, w.linear(at + "ffn_up")), w.activation());
    x = x + g.linear(h, w.linear(at + "ffn_down"));
  }
  w.mark_residual(x);
  return g.layer_norm(x, w.norm("output_norm"));
}

}  // namespace tandem
