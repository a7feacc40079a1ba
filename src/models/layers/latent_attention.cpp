#include "models/layers/latent_attention.h"

#include "base/error.h"
#include "base/portable_math.h"
#include "models/layers/attention.h"
#include "models/layers/norm.h"

namespace tandem {
namespace {

// transformers gives the latents' norms this epsilon, whatever the model's own is.
constexpr NormConfig kLatentNorm{1e-6F};

void read_gguf_head_sizes(GgufKeys& keys, LatentConfig& l) {
  constexpr Bounds kWholeHead{1, 2 * bounds::kHeadDim.most};
  // Newer files describe the cache by the usual keys, and have the heads' sizes apart.
  const bool is_newer = keys.has("attention.key_length_mla");
  l.plain_dim =
      keys.size(is_newer ? "attention.key_length_mla" : "attention.key_length", kWholeHead) -
      l.rotary_dim;
  l.value_dim = keys.size(is_newer ? "attention.value_length_mla" : "attention.value_length",
                          bounds::kHeadDim);
  if (!is_newer) return;
  keys.allow_only("attention.key_length", l.rank + l.rotary_dim);
  keys.allow_only("attention.value_length", l.rank);
}

struct HeadMatrices {
  Linear keys;    // From a head's plain query to the latent.
  Linear values;  // From the latent to a head's value.
};

HeadMatrices load_head_matrices(const Scope& layer, const LatentConfig& l) {
  ModelBuilder& m = layer.model();
  const auto load = [&](std::string_view name, Placement place) {
    return m.matrix({.name = layer.gguf_name(name),
                     .place = std::move(place),
                     .role = Role::sensitive,
                     .heads = l.heads});
  };
  if (m.is_gguf() && layer.has("attn_k_b")) {
    layer.skip("attn_kv_b");  // Some files have both.
    return {load("attn_k_b.weight",
                 layer.tensor("attn_k_b.weight", {l.heads, l.rank, l.plain_dim}).place),
            load("attn_v_b.weight",
                 layer.tensor("attn_v_b.weight", {l.heads, l.value_dim, l.rank}).place)};
  }
  const int each = l.plain_dim + l.value_dim;
  const Module both =
      layer.module({"self_attn.kv_b_proj", "attn_kv_b"}, {int64_t{l.heads} * each, l.rank});
  const auto part = [&](IndexRange within) {
    return layer.picked(both, "", rows_of_heads(l.heads, each, within)).weight;
  };
  return {load("attn_k_b.weight", part({0, l.plain_dim}).heads_transposed(l.heads)),
          load("attn_v_b.weight", part({l.plain_dim, each}))};
}

}  // namespace

LatentConfig read_latent_config(Config& config, const TransformerConfig& c, LatentConfig defaults) {
  LatentConfig l = defaults;
  l.heads = c.attention.heads;
  l.rotary_dim = c.attention.head_dim;
  l.rank = config.size({"kv_lora_rank", "attention.kv_lora_rank"}, bounds::kHeadDim, l.rank);
  if (config.is_gguf() || !config.json("q_lora_rank").absent())
    l.query_rank =
        config.integer({"q_lora_rank", "attention.q_lora_rank"}, {0, bounds::kHidden.most})
            .value_or(0);
  if (config.is_gguf()) {
    read_gguf_head_sizes(config.gguf(), l);
  } else {
    l.plain_dim = config.size({"qk_nope_head_dim", ""}, bounds::kHeadDim, l.plain_dim);
    l.value_dim = config.size({"v_head_dim", ""}, bounds::kHeadDim, l.value_dim);
  }
  for (const int size : {l.rank, l.plain_dim, l.value_dim}) {
    if (size > 0 && size % TANDEM_BLOCK == 0) continue;
    fail(
        "{}: a latent of {} values with heads of {} and {} is not supported. Use a model in which "
        "each is a multiple of {}.",
        config.file_name(), l.rank, l.plain_dim, l.value_dim, int{TANDEM_BLOCK});
  }
  l.paired = config.json("rope_interleave").boolean().value_or(true);
  l.bias = read_bias(config, "attention_bias");
  const double stretch = 1 + c.rope.scaling.score_slope * portable::log(c.rope.scaling.factor);
  l.scale =
      static_cast<float>(usual_attention_scale(l.plain_dim + l.rotary_dim) * stretch * stretch);
  return l;
}

Latents project_latents(const Scope& layer, const LatentConfig& l, Value angles, Value h) {
  const int all = l.rank + l.rotary_dim;
  const Module both =
      layer.module({"self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa"}, {all, h.width()}, l.bias);
  const Value latent = layer.linear(h, layer.part(both, "attn_kv_a", 0, l.rank), Role::sensitive);
  const Value key =
      layer.linear(h,
                   layer.picked(both, "attn_k_rotary",
                                rows_of_heads(1, all, {l.rank, all}, l.paired ? l.rotary_dim : 0)),
                   Role::sensitive);
  Value queries = h;
  if (l.query_rank > 0) {
    queries =
        layer.linear(h, {"self_attn.q_a_proj", "attn_q_a"}, l.query_rank, l.bias, Role::sensitive);
    queries = rms_norm(layer, queries, {"self_attn.q_a_layernorm", "attn_q_a_norm"}, kLatentNorm);
  }
  return {queries,
          rms_norm(layer, latent, {"self_attn.kv_a_layernorm", "attn_kv_a_norm"}, kLatentNorm),
          h.recorder->rope(key, angles)};
}

Value latent_attention(const Scope& layer, const LatentConfig& l, Value angles,
                       const Latents& latents, const std::optional<Choice>& choice) {
  ModelBuilder& m = layer.model();
  Recorder& g = m.graph();
  const tandem_entry_layer& cache = m.add_entry_cache(1, l.rotary_dim, l.rank);
  g.cache(latents.key, latents.latent, cache);

  const int each = l.plain_dim + l.rotary_dim;
  const AttentionConfig a{.output_bias = l.bias};
  const Module queries =
      layer.module(l.query_rank > 0 ? Name{"self_attn.q_b_proj", "attn_q_b"} : a.names.q,
                   {int64_t{l.heads} * each, latents.queries.width()});
  const auto project = [&](std::string_view name, IndexRange within, int paired) {
    return layer.linear(latents.queries,
                        layer.picked(queries, name, rows_of_heads(l.heads, each, within, paired)));
  };
  const Value plain = project("attn_q_plain", {0, l.plain_dim}, 0);
  const Value rotary = project("attn_q_rotary", {l.plain_dim, each}, l.paired ? l.rotary_dim : 0);
  const HeadMatrices heads = load_head_matrices(layer, l);
  const Value attended =
      g.attention({g.rope(rotary, angles), g.linear(plain, heads.keys)}, cache, choice, l.scale);
  return attention_output(layer, a, g.linear(attended, heads.values));
}

}  // namespace tandem
