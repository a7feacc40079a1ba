// Gemma 4 also normalises values. It may share keys between layers, have experts beside its MLP,
// and give each layer an embedding of its own.

#include "models/text/gemma4.h"

#include <charconv>

#include "base/error.h"
#include "models/architectures.h"

namespace tandem {
namespace {

// What the layers with a window have in common, and so do those without.
struct LayerKind {
  AttentionConfig first;
  Value angles;
  KeySource keys{};
};

void read_own_heads(const JsonValue& overrides, Gemma4Config& c) {
  for (const auto& [index, settings] : overrides.members()) {
    int i = -1;
    std::from_chars(index.data(), index.data() + index.size(), i);
    if (i < 0 || i >= c.layers) settings.refuse("Name each layer by its number.");
    for (const auto& [key, value] : settings.members()) {
      if (key == "head_dim") {
        c.head_dims[i] = integer_in(value, bounds::kHeadDim).value_or(c.head_dims[i]);
      } else if (key == "num_key_value_heads") {
        c.kv_heads[i] = integer_in(value, bounds::kHeads).value_or(c.kv_heads[i]);
      } else {
        value.refuse("Use a model whose layers differ only in their heads.");
      }
    }
  }
}

void read_json_layers(Config& config, Gemma4Config& c) {
  c.windows.back() = 0;  // transformers makes the last layer global, whatever the file says.
  c.attention.drops_old_keys = true;
  if (const JsonValue scaling = config.json("rope_scaling"); scaling.is_set())
    scaling.refuse("Give it in 'rope_parameters', for each kind of attention.");
  if (!config.json("rope_parameters").is_set()) c.rope.turning_share = 0.25;
  c.keys_as_values = config.json("attention_k_eq_v").boolean().value_or(false);
  const bool doubles = config.json("use_double_wide_mlp").boolean().value_or(false);
  for (int i = 0; i < c.layers; ++i) {
    if (i >= c.first_sharing && doubles) c.mlp_sizes[i] *= 2;
    if (c.windows[i] > 0 || !config.json("per_layer_config").absent()) continue;
    c.head_dims[i] = integer_in(config.json("global_head_dim"), bounds::kHeadDim).value_or(512);
    if (!*c.keys_as_values) continue;
    c.kv_heads[i] = integer_in(config.json("num_global_key_value_heads"), bounds::kHeads)
                        .value_or(c.kv_heads[i]);
  }
  read_own_heads(config.json("per_layer_config"), c);
}

void read_gguf_layers(GgufKeys& keys, Gemma4Config& c) {
  const int head_dim = keys.size("attention.key_length_swa", bounds::kHeadDim);
  keys.allow_only("attention.value_length_swa", head_dim);
  keys.allow_only("rope.dimension_count_swa", head_dim);
  for (int i = 0; i < c.layers; ++i) {
    if (c.windows[i] > 0) c.head_dims[i] = head_dim;
  }
}

std::optional<ExpertsConfig> read_gemma4_experts(Config& config, const Gemma4Config& c) {
  // A dense model's files may have these too.
  config.json("num_experts");
  config.gguf().ignore("expert_feed_forward_length");
  if (!config.json("enable_moe_block").boolean().value_or(false) &&
      config.gguf().integer("expert_count", {0, bounds::kExperts.most}).value_or(0) == 0) {
    return std::nullopt;
  }
  ExpertsConfig e = read_experts(config, c, {.used_key = "top_k_experts"});
  e.router.transformers = "router.proj";
  e.transformers_prefix = "experts.";
  return e;
}

// Layers of one kind share a RoPE table and perhaps keys, so their heads must be alike.
LayerKind& kind_of(ModelBuilder& m, const Gemma4Config& c, int index, const AttentionConfig& a,
                   std::optional<LayerKind>& kind) {
  check_heads(m.config(), a);
  if (!kind && index < c.first_sharing) {
    Rope rope = a.window > 0 ? c.window_rope : c.rope;
    rope.dimensions = a.head_dim;
    kind = {a, rope_table(m, rope, /*scalable=*/a.window == 0)};
  }
  if (!kind || kind->first.head_dim != a.head_dim || kind->first.kv_heads != a.kv_heads) {
    fail("{}: no layer before layer {} has keys of its kind and size. Correct the counts.",
         m.config().file_name(), index);
  }
  return *kind;
}

Value gemma4_attention(const Scope& layer, const Gemma4Config& c, bool shares_keys,
                       const AttentionConfig& a, LayerKind& kind, Value h) {
  Value q = project_heads(layer, a, h, a.names.q, a.heads);
  if (shares_keys) {
    for (const Name unused : {a.names.k, a.names.v, a.names.k_norm}) layer.skip(unused);
  } else {
    const Value k = project_heads(layer, a, h, a.names.k, a.kv_heads);
    const bool has_values = layer.has(a.names.v) || layer.has(a.names.qkv);
    const bool keys_as_values = a.window == 0 && c.keys_as_values.value_or(!has_values);
    Value v = keys_as_values ? k : project_heads(layer, a, h, a.names.v, a.kv_heads);
    v = fixed_rms_norm(layer.model(), v, a.head_dim, c.norm.epsilon);
    kind.keys = cache_keys(layer, a, place_heads(layer, a, kind.angles, k, a.names.k_norm), v);
  }
  q = place_heads(layer, a, kind.angles, q, a.names.q_norm);
  return attention_output(layer, a, attend(a, q, kind.keys));
}

Value beside_experts(const Scope& layer, const Gemma4Config& c, Value x, Value dense) {
  ModelBuilder& m = layer.model();
  const ExpertsConfig& e = *c.experts;
  std::vector<float> gains =
      m.values(layer.tensor({"router.scale", "ffn_gate_inp.scale"}, {c.hidden_size}));
  for (float& gain : gains) gain /= root_of(c.hidden_size);
  const Vector& factors =
      m.vector(layer.tensor({"router.per_expert_scale", "ffn_down_exps.scale"}, {e.count}));
  const Value routes =
      route(layer, e, m.graph().rms_norm(x, {&m.constant(gains), c.norm.epsilon}), &factors);

  Value sparse = rms_norm(layer, x, {"pre_feedforward_layernorm_2", "pre_ffw_norm_2"}, c.norm);
  sparse = rms_norm(layer, experts(layer, e, sparse, routes),
                    {"post_feedforward_layernorm_2", "post_ffw_norm_2"}, c.norm);
  return rms_norm(layer, dense, {"post_feedforward_layernorm_1", "post_ffw_norm_1"}, c.norm) +
         sparse;
}

// Gives the own embeddings of all the layers, side by side.
Value layer_inputs(ModelBuilder& m, const Gemma4Config& c, Value x) {
  const int64_t width = int64_t{c.layers} * c.layer_input_size;
  const Value projected =
      m.linear(x, {"per_layer_model_projection", "per_layer_model_proj"}, width);
  const Value normalized =
      rms_norm(m, 1 / root_of(c.hidden_size) * projected,
               {"per_layer_projection_norm", "per_layer_proj_norm"}, c.norm, c.layer_input_size);
  const Module table =
      m.module({"embed_tokens_per_layer", "per_layer_token_embd"}, {c.vocab_size, width});
  const Value embedded = m.graph().embed_tokens(*m.load(table, Role::matrix).weight);
  return 1 / root_of(2) * (normalized + root_of(c.layer_input_size) * embedded);
}

Value from_layer_input(const Scope& layer, const Gemma4Config& c, Value x, Value own) {
  const Value gate = x.recorder->activate(
      layer.linear(x, {"per_layer_input_gate", "inp_gate"}, own.width()), c.mlp.activation);
  const Value projected = layer.linear(gate * own, {"per_layer_projection", "proj"}, c.hidden_size);
  return rms_norm(layer, projected, {"post_per_layer_input_norm", "post_norm"}, c.norm);
}

}  // namespace

Gemma4Config read_gemma4(ModelBuilder& m) {
  Config& config = m.config();
  const bool unified = config.model_type() == "gemma4_unified";
  TransformerDefaults defaults = kGemma3Defaults;
  defaults.vocab_size = 262144;
  defaults.layers = 30;
  if (unified) defaults.context_length = 262144;

  Gemma4Config c;
  static_cast<GemmaConfig&>(c) = read_gemma_config(m, defaults);
  read_periodic_windows(config, c, unified ? 1024 : 512, kGemmaWindowPeriod);
  c.attention.scale = 1;
  c.head_dims.assign(c.layers, c.attention.head_dim);
  const double most_sharing = m.head_target() != nullptr ? c.layers : c.layers - 1;
  c.first_sharing =
      c.layers -
      config.integer({"num_kv_shared_layers", "attention.shared_kv_layers"}, {0, most_sharing})
          .value_or(0);
  c.layer_input_size =
      config
          .integer({"hidden_size_per_layer_input", "embedding_length_per_layer_input"},
                   {0, bounds::kHidden.most})
          .value_or(config.model_type() == "gemma4" ? 256 : 0);
  if (config.is_gguf()) {
    read_gguf_layers(config.gguf(), c);
  } else {
    read_json_layers(config, c);
  }
  // GGUF does not say, but only the small models, whose layers have embeddings, are causal.
  const JsonValue ahead = config.json("use_bidirectional_attention");
  c.images_see_ahead = config.is_gguf() ? c.layer_input_size == 0
                       : ahead.absent() ? unified
                                        : ahead.text() == "vision";
  c.experts = read_gemma4_experts(config, c);
  return c;
}

Value scale_layer_output(const Scope& layer, Value x) {
  const WeightSpec factor = layer.tensor({"layer_scalar", "layer_output_scale.weight"}, {1});
  return layer.model().values(factor).front() * x;
}

void record_gemma4(ModelBuilder& m) {
  const Gemma4Config c = read_gemma4(m);
  m.description().draft_base = c;
  m.description().head_kind = HeadKind::assistant;
  const int own_width = c.layer_input_size;

  auto [x, output] = embed(m, c);
  x = with_images(m, root_of(c.hidden_size) * x, {.sees_ahead = c.images_see_ahead});
  const auto inputs = own_width > 0 ? std::optional(layer_inputs(m, c, x)) : std::nullopt;
  std::optional<LayerKind> kinds[2];
  for (int i = 0; i < c.layers; ++i) {
    const Scope layer = m.begin_layer(i, x);
    AttentionConfig a = c.attention_of(i);
    a.head_dim = c.head_dims[i];
    a.sees_ahead = m.takes_images() && c.images_see_ahead && a.window > 0;
    LayerKind& kind = kind_of(m, c, i, a, kinds[a.window > 0 ? 1 : 0]);
    Value h = rms_norm(layer, x, kAttentionNorm, c.norm);
    h = gemma4_attention(layer, c, i >= c.first_sharing, a, kind, h);
    x = x + rms_norm(layer, h, kPostAttentionNorm, c.norm);

    h = gated_mlp(layer, c.mlp_of(i), rms_norm(layer, x, kGemmaMlpNorm, c.norm));
    if (c.experts) h = beside_experts(layer, c, x, h);
    x = x + rms_norm(layer, h, kPostMlpNorm, c.norm);

    if (inputs) {
      const Value own =
          wanted_rows(layer, m.graph().slice(*inputs, int64_t{i} * own_width, own_width));
      x = x + from_layer_input(layer, c, x, own);
    }
    x = scale_layer_output(layer, x);
  }
  lm_head(m, final_norm(m, c, x), output, c.logits);
}

}  // namespace tandem
