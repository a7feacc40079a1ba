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

}  // namespace

Value attention(const Scope& layer, const AttentionConfig& a, Value angles, Value h) {
  const Qkv qkv = place_qk(layer, a, angles, project_qkv(layer, a, h));
  return attention_output(layer, a, self_attention(layer, a, qkv));
}

Value project_heads(const Scope& layer, const AttentionConfig& a, Value h, Name name, int heads) {
  Module module = layer.module(name, {int64_t{heads} * a.head_dim, h.width()}, a.qkv_bias);
  if (a.interleaved_in_gguf && layer.model().is_gguf() && role_of(a, name) != Role::values)
    module = module.interleaved(a.head_dim);
  return layer.linear(h, module, role_of(a, name));
}

Qkv project_qkv(const Scope& layer, const AttentionConfig& a, Value h) {
  return {project_heads(layer, a, h, a.names.q, a.heads),
          project_heads(layer, a, h, a.names.k, a.kv_heads),
          project_heads(layer, a, h, a.names.v, a.kv_heads)};
}

Qkv project_fused_qkv(const Scope& layer, const AttentionConfig& a, Value h, const Module& fused) {
  const int64_t queries = int64_t{a.heads} * a.head_dim;
  const int64_t keys = int64_t{a.kv_heads} * a.head_dim;
  const auto project = [&](Name name, int64_t first, int64_t count) {
    return layer.linear(h, layer.part(fused, name.gguf, first, count), role_of(a, name));
  };
  return {project(a.names.q, 0, queries), project(a.names.k, queries, keys),
          project(a.names.v, queries + keys, keys)};
}

Value place_heads(const Scope& layer, const AttentionConfig& a, Value angles, Value x, Name norm) {
  if (a.qk_norm != QkNorm::none)
    x = rms_norm(layer, x, norm, a.norm, a.qk_norm == QkNorm::each_head ? a.head_dim : 0);
  return x.recorder->rope(x, angles, a.head_dim);
}

Qkv place_qk(const Scope& layer, const AttentionConfig& a, Value angles, Qkv qkv) {
  return {place_heads(layer, a, angles, qkv.q, a.names.q_norm),
          place_heads(layer, a, angles, qkv.k, a.names.k_norm), qkv.v};
}

Value self_attention(const Scope& layer, const AttentionConfig& a, const Qkv& qkv) {
  ModelBuilder& m = layer.model();
  if (!m.is_encoder()) return attend(a, qkv.q, cache_keys(layer, a, qkv.k, qkv.v));
  if (a.window > 0) {
    fail("{}: this {} model cannot give embeddings. Use one without a sliding window.",
         m.config().file_name(), m.info().architecture);
  }
  return qkv.q.recorder->attention_within(qkv.q, qkv.k, qkv.v, a.head_dim,
                                          a.causal ? Mask::causal() : Mask::none(), scale_of(a));
}

KeySource cache_keys(const Scope& layer, const AttentionConfig& a, Value k, Value v) {
  return k.recorder->cache(
      k, v, layer.model().add_kv_cache(a.kv_heads, a.head_dim, a.drops_old_keys ? a.window : 0));
}

Value attend(const AttentionConfig& a, Value q, KeySource keys, const Vector* sinks) {
  return q.recorder->attention(q, keys, Mask::last(a.window), scale_of(a), sinks);
}

Value wanted_rows(const Scope& layer, Value x) {
  return layer.is_last_layer() ? x.recorder->output_rows(x) : x;
}

Value attention_output(const Scope& layer, const AttentionConfig& a, Value attended) {
  return layer.linear(wanted_rows(layer, attended), a.names.output,
                      layer.model().info().hidden_size, a.output_bias);
}

}  // namespace tandem
