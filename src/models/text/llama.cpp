// Llama and its close kin. Mistral adds a window, Qwen2 biases on Q, K and V, and Qwen3 a norm on
// each head of Q and K. Qwen3-MoE and gpt-oss have experts, and gpt-oss sinks in its attention.

#include "models/architectures.h"

namespace tandem {

Value record_llama(Recorder& g, Parts& w) {
  Value x = g.embed_tokens(w.matrix("token_embd"));

  for (int layer = 0; layer < w.config().layers; ++layer) {
    const std::string at = layer_prefix(layer);
    w.mark_residual(x);

    Value h = g.rms_norm(x, w.norm(at + "attn_norm"));
    const Value attended = w.wanted_rows(g, layer, record_attention(g, w, layer, h));
    x = w.wanted_rows(g, layer, x);
    x = x + g.linear(attended, w.linear(at + "attn_output"));

    const char* mlp_norm = w.has(at + "ffn_norm") ? "ffn_norm" : "post_attention_norm";
    h = g.rms_norm(x, w.norm(at + mlp_norm));
    x = x + (w.config().shapes[layer].sparse ? w.experts(g, layer, h, h) : w.mlp(g, layer, h));
  }
  w.mark_residual(x);
  return g.rms_norm(x, w.norm("output_norm"));
}

Value record_attention(Recorder& g, Parts& w, int layer, Value h) {
  const std::string at = layer_prefix(layer);
  Value q = g.linear(h, w.linear(at + "attn_q"));
  Value k = g.linear(h, w.linear(at + "attn_k"));
  const Value v = g.linear(h, w.linear(at + "attn_v"));
  if (w.has(at + "attn_q_norm")) {
    q = g.rms_norm(q, w.norm(at + "attn_q_norm"));
    k = g.rms_norm(k, w.norm(at + "attn_k_norm"));
  }
  q = w.rope(g, layer, q);
  return w.self_attention(g, layer, q, w.rope(g, layer, k), v);
}

}  // namespace tandem
