#include "models/layers/attention.h"

#include "base/error.h"
#include "models/layers/norm.h"

namespace tandem {
namespace {

float scale_of(const AttentionConfig& a) {
  return a.scale.value_or(usual_attention_scale(a.head_dim));
}

Role role_of(const AttentionConfig& a, Name name) {
  if (name.gguf == a.names.q.gguf) return Role::queries;
  return name.gguf == a.names.k.gguf ? Role::keys : Role::values;
}

// Finds the module of the queries, the keys or the values, which may be a part of a fused one.
Module find_heads(const Scope& layer, const AttentionConfig& a, int64_t inputs, Name name,
                  int heads) {
  const Role role = role_of(a, name);
  const int64_t queries = int64_t{a.heads} * a.head_dim * (a.gates_in_queries ? 2 : 1);
  const int64_t keys = int64_t{a.kv_heads} * a.head_dim;
  const int64_t outputs = role == Role::queries ? queries : int64_t{heads} * a.head_dim;
  if (!a.qkv_is_transposed && !layer.has(a.names.qkv))
    return layer.module(name, {outputs, inputs}, a.qkv_bias);
  const int64_t all = queries + 2 * keys;
  const Module fused = a.qkv_is_transposed
                           ? layer.transposed_module(a.names.qkv, all, inputs, a.qkv_bias)
                           : layer.module(a.names.qkv, {all, inputs}, a.qkv_bias);
  const int64_t first = role == Role::queries ? 0 : role == Role::keys ? queries : queries + keys;
  return layer.part(fused, name.gguf, first, outputs);
}

}  // namespace

std::vector<int64_t> rows_of_heads(int heads, int head_dim, IndexRange within, int paired) {
  std::vector<int64_t> order;
  const int half = paired / 2;
  for (int64_t head = 0; head < heads; ++head) {
    for (int i = 0; i < within.size(); ++i)
      order.push_back(head * head_dim + within.begin +
                      (i < 2 * half ? i % half * 2 + i / half : i));
  }
  return order;
}

Value attention(const Scope& layer, const AttentionConfig& a, const Angles& angles, Value h) {
  const Qkv qkv = place_qk(layer, a, angles, project_qkv(layer, a, h));
  return attention_output(layer, a, self_attention(layer, a, qkv));
}

Value project_heads(const Scope& layer, const AttentionConfig& a, Value h, Name name, int heads) {
  const Role role = role_of(a, name);
  Module module = find_heads(layer, a, h.width(), name, heads);
  if (a.gates_in_queries && role == Role::queries)
    module = layer.part(module, name.gguf, 0, int64_t{heads} * a.head_dim, a.head_dim);
  if (a.paired_values > 0 && role != Role::values)
    module = layer.picked(module, name.gguf,
                          rows_of_heads(heads, a.head_dim, {0, a.head_dim}, a.paired_values));
  if (a.interleaved_in_gguf && layer.model().is_gguf() && role != Role::values)
    module = module.interleaved(a.head_dim);
  return layer.linear(h, module, role);
}

Value project_gates(const Scope& layer, const AttentionConfig& a, Value h) {
  const Module both = find_heads(layer, a, h.width(), a.names.q, a.heads);
  return layer.linear(
      h, layer.part(both, "attn_gate", a.head_dim, int64_t{a.heads} * a.head_dim, a.head_dim));
}

Qkv project_qkv(const Scope& layer, const AttentionConfig& a, Value h) {
  return {project_heads(layer, a, h, a.names.q, a.heads),
          project_heads(layer, a, h, a.names.k, a.kv_heads),
          project_heads(layer, a, h, a.names.v, a.kv_heads)};
}

Value place_heads(const Scope& layer, const AttentionConfig& a, std::optional<Value> angles,
                  Value x, Name norm) {
  if (a.qk_norm != QkNorm::none)
    x = rms_norm(layer, x, norm, a.norm, a.qk_norm == QkNorm::each_head ? a.head_dim : 0);
  return angles ? x.recorder->rope(x, *angles, a.head_dim) : x;
}

Qkv place_qk(const Scope& layer, const AttentionConfig& a, const Angles& angles, Qkv qkv) {
  return {place_heads(layer, a, angles.queries, qkv.q, a.names.q_norm),
          place_heads(layer, a, angles.keys, qkv.k, a.names.k_norm), qkv.v};
}

Value self_attention(const Scope& layer, const AttentionConfig& a, const Qkv& qkv) {
  ModelBuilder& m = layer.model();
  if (!m.is_encoder()) return attend(a, qkv.q, cache_keys(layer, a, qkv.k, qkv.v));
  if (a.window > 0 && a.causal) {
    fail("{}: this {} model cannot give embeddings. Use one without a sliding window.",
         m.config().file_name(), m.info().architecture);
  }
  // A window that is not causal has its token in the middle.
  const Mask mask = a.causal ? Mask::causal() : Mask::band(a.window > 0 ? a.window / 2 + 1 : 0);
  return qkv.q.recorder->attention_within(qkv.q, qkv.k, qkv.v, a.head_dim, mask, scale_of(a));
}

KeySource cache_keys(const Scope& layer, const AttentionConfig& a, Value k, Value v) {
  return k.recorder->cache(
      k, v, layer.model().add_kv_cache(a.kv_heads, a.head_dim, a.drops_old_keys ? a.window : 0));
}

Value attend(const AttentionConfig& a, Value q, KeySource keys, const Vector* sinks) {
  Mask mask = Mask::last(a.window);
  mask.sees_ahead = a.sees_ahead;
  return q.recorder->attention(q, keys, mask, scale_of(a), sinks, a.cap);
}

Value wanted_rows(const Scope& layer, Value x) {
  return layer.is_last_layer() ? x.recorder->output_rows(x) : x;
}

Value attention_output(const Scope& layer, const AttentionConfig& a, Value attended) {
  return layer.linear(wanted_rows(layer, attended), a.names.output,
                      layer.model().info().hidden_size, a.output_bias);
}

}  // namespace tandem
