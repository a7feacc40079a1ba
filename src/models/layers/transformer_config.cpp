#include "models/layers/transformer_config.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "models/layers/rope.h"

namespace tandem {
namespace {

tandem_activation activation_of(const JsonValue& value, tandem_activation fallback) {
  const std::optional<std::string> name = value.string();
  if (!name) return fallback;
  if (name == "silu" || name == "swish") return TANDEM_SILU;
  if (name == "gelu" && fallback == TANDEM_GELU_ERF) return fallback;
  if (name == "relu2") return TANDEM_RELU_SQUARED;
  // All of these are the same tanh formula.
  constexpr std::array kTanhGelus{"gelu_new", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_fast",
                                  "gelu_accurate"};
  if (std::ranges::find(kTanhGelus, *name) != kTanhGelus.end()) return TANDEM_GELU_TANH;
  value.refuse("Use a model with silu or gelu_new.");
}

TransformerConfig read_json_shape(Config& config, const TransformerDefaults& defaults) {
  const TransformerKeys& keys = defaults.keys;
  for (const std::string_view key :
       {keys.heads, keys.context_length, keys.norm_epsilon.json, keys.activation})
    refuse_null(config.json(key));
  // transformers takes its common names for any model, and lets them win.
  const auto size = [&](std::string_view TransformerKeys::* key, Bounds bounds, int fallback) {
    return integer_in(first_set(config.json(TransformerKeys{}.*key), config.json(keys.*key)),
                      bounds)
        .value_or(fallback);
  };
  TransformerConfig c;
  c.vocab_size =
      integer_in(config.json("vocab_size"), bounds::kVocab).value_or(defaults.vocab_size);
  c.hidden_size = size(&TransformerKeys::hidden_size, bounds::kHidden, defaults.hidden_size);
  c.layers = size(&TransformerKeys::layers, bounds::kLayers, defaults.layers);
  c.context_length =
      size(&TransformerKeys::context_length, bounds::kPositions, defaults.context_length);
  c.tied = first_set(config.outer_json("tie_word_embeddings"), config.json("tie_word_embeddings"))
               .boolean()
               .value_or(defaults.tied);
  c.norm.epsilon = static_cast<float>(
      config.number(keys.norm_epsilon, bounds::kEpsilon).value_or(defaults.norm_epsilon));

  AttentionConfig& attention = c.attention;
  attention.heads = size(&TransformerKeys::heads, bounds::kHeads, defaults.heads);
  c.heads.assign(c.layers, attention.heads);
  const JsonValue kv_heads = config.json("num_key_value_heads");
  const int usual_kv_heads =
      kv_heads.absent() && defaults.kv_heads > 0 ? defaults.kv_heads : attention.heads;
  c.kv_heads.assign(c.layers, integer_in(kv_heads, bounds::kHeads).value_or(usual_kv_heads));
  attention.head_dim =
      integer_in(config.json("head_dim"), bounds::kHeadDim)
          .value_or(defaults.head_dim > 0 ? defaults.head_dim : c.hidden_size / attention.heads);
  if (defaults.has_latents) {
    attention.head_dim = config.size({"qk_rope_head_dim", ""}, bounds::kHeadDim, defaults.head_dim);
  }

  const int usual_mlp_size = defaults.mlp_size > 0 ? defaults.mlp_size : 4 * c.hidden_size;
  c.mlp_sizes.assign(c.layers,
                     integer_in(config.json(keys.mlp_size), bounds::kFfn).value_or(usual_mlp_size));
  c.mlp.activation = activation_of(config.json(keys.activation), defaults.activation);
  return c;
}

// Returns which layers have a size. The others get the largest, or `otherwise` if none has.
std::vector<bool> fill_zeros(std::vector<int>& sizes, int otherwise) {
  const std::vector<bool> present(sizes.begin(), sizes.end());
  const int largest = std::ranges::max(sizes);
  std::ranges::replace(sizes, 0, largest > 0 ? largest : otherwise);
  return present;
}

TransformerConfig read_gguf_shape(GgufKeys& keys, const TransformerDefaults& defaults) {
  TransformerConfig c;
  keys.ignore("vocab_size");
  c.hidden_size = keys.size("embedding_length", bounds::kHidden);
  const int blocks = keys.size("block_count", bounds::kLayers);
  c.prediction_layers = keys.integer("nextn_predict_layers", {0, blocks - 1.0}).value_or(0);
  c.layers = blocks - c.prediction_layers;
  c.context_length = keys.size("context_length", bounds::kPositions);
  c.norm.epsilon =
      static_cast<float>(keys.required_number(defaults.keys.norm_epsilon.gguf, bounds::kEpsilon));

  AttentionConfig& attention = c.attention;
  const double least = defaults.is_hybrid ? 0 : 1;
  c.heads = keys.per_layer("attention.head_count", bounds::kHeads, blocks);
  attention.heads = c.heads.front();
  c.kv_heads = keys.per_layer("attention.head_count_kv", {least, bounds::kHeads.most}, blocks,
                              attention.heads);
  if (defaults.has_latents) {
    attention.head_dim = keys.size("rope.dimension_count", bounds::kHeadDim);
  } else {
    attention.head_dim = keys.integer("attention.key_length", bounds::kHeadDim)
                             .value_or(c.hidden_size / attention.heads);
    keys.allow_only("attention.value_length", attention.head_dim);
  }

  c.mlp_sizes = keys.per_layer(
      "feed_forward_length", {defaults.has_only_experts ? 0 : least, bounds::kFfn.most}, blocks,
      defaults.has_only_experts ? std::optional(c.hidden_size) : std::nullopt);
  c.mlp.activation = defaults.activation;
  return c;
}

}  // namespace

AttentionConfig TransformerConfig::attention_of(int layer) const {
  AttentionConfig own = attention;
  own.heads = heads[layer];
  own.kv_heads = kv_heads[layer];
  own.window = windows[layer];
  own.norm = norm;
  return own;
}

MlpConfig TransformerConfig::mlp_of(int layer) const {
  MlpConfig own = mlp;
  own.size = mlp_sizes[layer];
  return own;
}

TransformerConfig read_transformer_config(Config& config, const TransformerDefaults& defaults) {
  TransformerConfig c = config.is_gguf() ? read_gguf_shape(config.gguf(), defaults)
                                         : read_json_shape(config, defaults);
  if (defaults.has_latents) std::ranges::fill(c.kv_heads, 1);
  c.has_attention = fill_zeros(c.kv_heads, c.attention.heads);
  c.has_mlp = fill_zeros(c.mlp_sizes, c.hidden_size);
  c.attention.kv_heads = c.kv_heads.front();
  c.mlp.size = c.mlp_sizes.front();
  c.windows.assign(c.layers, 0);
  for (int layer = 0; layer < c.layers; ++layer) check_heads(config, c.attention_of(layer));
  if (defaults.rope_base > 0) c.rope = read_rope(config, c, {.base = defaults.rope_base});
  return c;
}

Bias read_bias(Config& config, std::string_view key, bool json_default) {
  if (config.is_gguf()) return Bias::if_stored;
  return config.json(key).boolean().value_or(json_default) ? Bias::yes : Bias::no;
}

void check_heads(const Config& config, const AttentionConfig& attention) {
  if (attention.heads % attention.kv_heads != 0) {
    fail("{}: {} attention heads cannot share {} key-value heads evenly. Correct the counts.",
         config.file_name(), attention.heads, attention.kv_heads);
  }
  if (!bounds::kHeadDim.hold(attention.head_dim)) {
    fail("{}: heads of {} values (head_dim) are not supported. The size should be {}.",
         config.file_name(), attention.head_dim, bounds::kHeadDim.text());
  }
}

void check_heads_fill_width(const Config& config, const TransformerConfig& c) {
  if (c.attention.heads * c.attention.head_dim == c.hidden_size) return;
  fail("{}: {} heads of {} values do not make the hidden size of {}. Correct the counts.",
       config.file_name(), c.attention.heads, c.attention.head_dim, c.hidden_size);
}

}  // namespace tandem
