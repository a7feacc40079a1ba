// BERT and XLM-RoBERTa: every token sees the whole text, and norms follow the residuals. nomic-bert
// has RoPE in place of learned positions, and a gate in its MLP.

#include "models/architectures.h"

namespace tandem {

Value record_bert(Recorder& g, Parts& w) {
  const bool rotary = !w.has("position_embd");
  Value x = g.embed_tokens(w.matrix("token_embd")) + g.embed_types(w.matrix("token_types"));
  if (!rotary) x = x + g.embed_positions(w.matrix("position_embd"));
  x = g.layer_norm(x, w.norm("token_embd_norm"));

  for (int layer = 0; layer < w.config().layers; ++layer) {
    const std::string at = layer_prefix(layer);
    Value q = g.linear(x, w.linear(at + "attn_q"));
    Value k = g.linear(x, w.linear(at + "attn_k"));
    const Value v = g.linear(x, w.linear(at + "attn_v"));
    if (rotary) {
      q = w.rope(g, layer, q);
      k = w.rope(g, layer, k);
    }
    const Value attended =
        w.wanted_rows(g, layer, g.attention_within(q, k, v, w.config().head_dim, Mask::none()));
    x = w.wanted_rows(g, layer, x);
    x = x + g.linear(attended, w.linear(at + "attn_output"));
    x = g.layer_norm(x, w.norm(at + "attn_output_norm"));

    if (w.has(at + "ffn_gate")) {
      x = x + w.mlp(g, layer, x);
    } else {
      const Value h = g.activate(g.linear(x, w.linear(at + "ffn_up")), w.activation());
      x = x + g.linear(h, w.linear(at + "ffn_down"));
    }
    x = g.layer_norm(x, w.norm(at + "layer_output_norm"));
  }
  return x;
}

Value record_score(Recorder& g, Parts& w, Value first_state) {
  const Value pooled = g.cap(g.linear(first_state, w.linear("cls")), 1);  // A plain tanh.
  return g.linear(pooled, w.linear("cls.output"));
}

}  // namespace tandem
