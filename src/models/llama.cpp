// Llama and its close kin. Mistral adds a window, Qwen2 biases on Q, K and V, and Qwen3 a norm on
// each head of Q and K.

#include "models/architectures.h"

namespace tandem {

Value record_llama(Recorder& g, Parts& w) {
  Value x = g.embed_tokens(w.matrix("token_embd"));
  const Value angles = w.rope_table(g);

  for (int layer = 0; layer < w.config().layers; ++layer) {
    const std::string at = layer_prefix(layer);
    w.mark_residual(x);

    Value h = g.rms_norm(x, w.norm(at + "attn_norm"));
    Value q = g.linear(h, w.linear(at + "attn_q"));
    Value k = g.linear(h, w.linear(at + "attn_k"));
    const Value v = g.linear(h, w.linear(at + "attn_v"));
    if (w.has(at + "attn_q_norm")) {
      q = g.rms_norm(q, w.norm(at + "attn_q_norm"));
      k = g.rms_norm(k, w.norm(at + "attn_k_norm"));
    }
    Value attended = w.self_attention(g, layer, g.rope(q, angles), g.rope(k, angles), v);
    if (layer + 1 == w.config().layers) {
      // Nothing reads the other rows from here on.
      attended = g.output_rows(attended);
      x = g.output_rows(x);
    }
    x = x + g.linear(attended, w.linear(at + "attn_output"));

    h = g.rms_norm(x, w.norm(at + "ffn_norm"));
    const Value gate = g.activate(g.linear(h, w.linear(at + "ffn_gate")), w.activation());
    const Value gated = gate * g.linear(h, w.linear(at + "ffn_up"));
    x = x + g.linear(gated, w.linear(at + "ffn_down"));
  }
  w.mark_residual(x);
  return g.rms_norm(x, w.norm("output_norm"));
}

}  // namespace tandem
