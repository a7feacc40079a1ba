// What config.json says of each layer: its window, its kind, and its family's own settings.

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "formats/settings_json.h"

namespace tandem::config_json {
namespace {

// Whether each layer is of the kind `other`, and not of full attention. Unless the file lists them,
// all but each `period`-th are.
std::vector<bool> layers_of_kind(const JsonValue& json, std::string_view other, int period,
                                 int layers) {
  const std::vector<JsonValue> kinds = json["layer_types"].items();
  if (json["layer_types"].is_set() && std::ssize(kinds) != layers) {
    json["layer_types"].expect(fmt::format("one name for each of {} layers", layers));
  }
  std::vector<bool> found(layers);
  for (int i = 0; i < layers; ++i) {
    found[i] = kinds.empty() ? (i + 1) % period != 0 : kinds[i].string() == other;
    if (!kinds.empty() && !found[i] && kinds[i].string() != "full_attention") {
      kinds[i].refuse(fmt::format("Use a model with full_attention and {} only.", other));
    }
  }
  return found;
}

void read_experts(const JsonValue& json, const ModelType& type, ModelConfig& config) {
  const auto size = [](const JsonValue& value, Bounds bounds, int fallback) {
    if (fallback == 0 && !value.is_set()) value.expect(bounds.text());
    return integer_in(value, bounds).value_or(fallback);
  };
  ExpertsShape& experts = config.experts;
  experts.count = size(first_set(json["num_experts"], json["num_local_experts"]), bounds::kExperts,
                       type.experts.count);
  experts.used = size(json[type.keys.used_experts], bounds::kUsedExperts, type.experts.used);
  experts.ffn_size = size(json[type.keys.expert_size], bounds::kFfn, type.experts.ffn_size);
  // Where the default is to normalise, transformers always does.
  experts.normalized = type.experts.normalized || json["norm_topk_prob"].boolean().value_or(false);
  for (LayerShape& layer : config.shapes) layer.sparse = true;
}

// In Qwen3-MoE, a layer has either experts or a plain MLP.
void choose_sparse_layers(const JsonValue& json, ModelConfig& config) {
  const int step = integer_in(json["decoder_sparse_step"], bounds::kLayers).value_or(1);
  for (int i = 0; i < config.layers; ++i) config.shapes[i].sparse = (i + 1) % step == 0;
  for (const JsonValue& dense : json["mlp_only_layers"].items()) {
    if (const auto i = integer_in(dense, {0, config.layers - 1.0}))
      config.shapes[*i].sparse = false;
  }
  for (LayerShape& layer : config.shapes) layer.ffn_size = layer.sparse ? 0 : config.ffn_size;
}

void read_delta(const JsonValue& json, ModelConfig& config) {
  const int period = integer_in(json["full_attention_interval"], bounds::kLayers).value_or(4);
  const auto recurrent = layers_of_kind(json, "linear_attention", period, config.layers);
  for (int i = 0; i < config.layers; ++i) config.shapes[i].recurrent = recurrent[i];
  config.delta = {integer_in(json["linear_num_key_heads"], bounds::kHeads).value_or(16),
                  integer_in(json["linear_num_value_heads"], bounds::kHeads).value_or(32),
                  integer_in(json["linear_key_head_dim"], bounds::kHeadDim).value_or(128),
                  integer_in(json["linear_value_head_dim"], bounds::kHeadDim).value_or(128)};
  const JsonValue taps = json["linear_conv_kernel_dim"];
  if (taps.integer().value_or(DeltaShape::kTaps) != DeltaShape::kTaps) {
    taps.refuse(fmt::format("Use a model with {}.", DeltaShape::kTaps));
  }
}

void read_gemma(const JsonValue& json, ModelConfig& config) {
  config.logit_cap =
      static_cast<float>(number_in(json["final_logit_softcapping"], bounds::kPositive).value_or(0));
  // Text stays causal when only images see ahead.
  const JsonValue ahead = json["use_bidirectional_attention"];
  if (!ahead.is_unset_or("false") && !ahead.is_unset_or(R"("vision")")) {
    ahead.refuse("Use a model that generates text.");
  }
}

void read_own_shapes(const JsonValue& overrides, ModelConfig& config) {
  for (const auto& [index, settings] : overrides.members()) {
    int i = -1;
    std::from_chars(index.data(), index.data() + index.size(), i);
    if (i < 0 || i >= config.layers) settings.refuse("Name each layer by its number.");
    LayerShape& layer = config.shapes[i];
    for (const auto& [key, value] : settings.members()) {
      if (key == "head_dim") {
        layer.head_dim = integer_in(value, bounds::kHeadDim).value_or(layer.head_dim);
      } else if (key == "num_key_value_heads") {
        layer.kv_heads = integer_in(value, bounds::kHeads).value_or(layer.kv_heads);
      } else {
        value.refuse("Use a model whose layers differ only in their heads.");
      }
    }
  }
}

void read_gemma4(const JsonValue& json, const ModelType& type, ModelSettings& settings) {
  ModelConfig& config = settings.config;
  config.attention_scale = 1;
  config.windows.back() = 0;  // Whatever the file says.
  config.layer_input_size =
      integer_in(json["hidden_size_per_layer_input"], {0, bounds::kHidden.most})
          .value_or(type.layer_input_size);
  settings.global_values = !json["attention_k_eq_v"].boolean().value_or(false);
  const int sharing =
      integer_in(json["num_kv_shared_layers"], {0, config.layers - 1.0}).value_or(0);
  const bool doubles = json["use_double_wide_mlp"].boolean().value_or(false);
  for (int i = 0; i < config.layers; ++i) {
    LayerShape& layer = config.shapes[i];
    layer.shares_kv = i >= config.layers - sharing;
    if (layer.shares_kv && doubles) layer.ffn_size *= 2;
    if (config.windows[i] > 0 || !json["per_layer_config"].absent()) continue;
    layer.head_dim = integer_in(json["global_head_dim"], bounds::kHeadDim).value_or(512);
    if (*settings.global_values) continue;
    layer.kv_heads =
        integer_in(json["num_global_key_value_heads"], bounds::kHeads).value_or(layer.kv_heads);
  }
  read_own_shapes(json["per_layer_config"], config);
  if (json["enable_moe_block"].boolean().value_or(false)) read_experts(json, type, config);
}

void read_gpt_oss(const JsonValue& json, ModelConfig& config) {
  for (LayerShape& layer : config.shapes) layer.ffn_size = 0;
  config.activation = Activation::gelu_quick;  // Whatever the file says.
  config.experts.limit =
      static_cast<float>(number_in(json["swiglu_limit"], bounds::kPositive).value_or(kGptOssLimit));
  if (!json["swiglu_alpha"].is_unset_or("1.702")) json["swiglu_alpha"].refuse("Use 1.702.");
}

}  // namespace

std::vector<int> read_windows(const JsonValue& json, const ModelType& type,
                              const ModelConfig& config) {
  const JsonValue size = json["sliding_window"];
  const WindowRule rule = type.windows;
  const bool optional = rule == WindowRule::if_enabled || rule == WindowRule::upper_layers;
  int window = 0;
  if (rule == WindowRule::none) {
    if (size.integer().value_or(config.context_length) < config.context_length &&
        json["use_sliding_window"].boolean().value_or(true)) {
      size.refuse("A model of this type has no window; one with a window has the type mistral.");
    }
  } else if (!optional || json["use_sliding_window"].boolean().value_or(false)) {
    window = size.absent() ? type.window : integer_in(size, bounds::kPositions).value_or(0);
  }

  std::vector<int> windows(config.layers, window);
  const Architecture& architecture = *find_architecture(type.architecture);
  if (rule == WindowRule::upper_layers) {
    const int64_t first = json["max_window_layers"].integer().value_or(28);
    std::fill_n(windows.begin(), std::clamp<int64_t>(first, 0, config.layers), 0);
  }
  if (architecture.family == Family::qwen35 ||
      (rule != WindowRule::periodic && !json["layer_types"].is_set())) {
    return windows;
  }
  const int period = integer_in(json["sliding_window_pattern"], bounds::kLayers)
                         .value_or(architecture.window_period);
  const auto slides = layers_of_kind(json, "sliding_attention", period, config.layers);
  for (int i = 0; i < config.layers; ++i) {
    if (slides[i] && window == 0) size.expect("in use, as some layers are of sliding_attention");
    windows[i] = slides[i] ? window : 0;
  }
  return windows;
}

void read_layers(const JsonValue& json, const ModelType& type, ModelSettings& settings) {
  ModelConfig& config = settings.config;
  config.windows = read_windows(json, type, config);
  config.shapes.assign(config.layers, {config.ffn_size, config.kv_heads, config.head_dim});
  if (type.experts.count > 0) read_experts(json, type, config);
  switch (find_architecture(type.architecture)->family) {
    case Family::plain:
      if (type.experts.count > 0) choose_sparse_layers(json, config);
      break;
    case Family::qwen35:
      read_delta(json, config);
      break;
    case Family::gemma3:
      read_gemma(json, config);
      config.attention_scale = static_cast<float>(
          1 / std::sqrt(number_in(json["query_pre_attn_scalar"], bounds::kPositive).value_or(256)));
      break;
    case Family::gemma4:
      read_gemma(json, config);
      read_gemma4(json, type, settings);
      break;
    case Family::gpt_oss:
      read_gpt_oss(json, config);
      break;
    case Family::bert:
      break;
  }
}

}  // namespace tandem::config_json
