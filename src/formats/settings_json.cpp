// config.json and generation_config.json, as transformers 4 and 5 write them.

#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/architectures.h"
#include "formats/settings.h"

namespace tandem {
namespace {

// A setting that we do not implement, and the value at which it has no effect.
struct Unsupported {
  std::string_view key;
  std::string_view neutral = "null";
};

constexpr Unsupported kUnsupportedInModel[]{
    {"partial_rotary_factor", "1"},
    {"rotary_pct", "1"},
    {"rope_interleaved", "false"},
    {"num_local_experts", "0"},
    {"num_experts", "0"},
    {"n_routed_experts", "0"},
    {"attn_logit_softcapping", "0"},
    {"final_logit_softcapping", "0"},
    {"attention_chunk_size"},
    {"dual_chunk_attention_config"},
    {"clip_qkv"},
    {"is_causal", "true"},
    {"scale_attn_weights", "true"},
    {"scale_attn_by_inverse_layer_idx", "false"},
    {"add_cross_attention", "false"},
    {"pruned_heads"},
};

constexpr Unsupported kUnsupportedInGeneration[]{
    {"num_beams", "1"},
    {"num_beam_groups", "1"},
    {"num_return_sequences", "1"},
    {"penalty_alpha", "0"},
    {"dola_layers"},
    {"min_length", "0"},
    {"min_new_tokens", "0"},
    {"typical_p", "1"},
    {"top_h"},
    {"epsilon_cutoff", "0"},
    {"eta_cutoff", "0"},
    {"presence_penalty", "0"},
    {"frequency_penalty", "0"},
    {"encoder_repetition_penalty", "1"},
    {"no_repeat_ngram_size", "0"},
    {"encoder_no_repeat_ngram_size", "0"},
    {"exponential_decay_length_penalty"},
    {"bad_words_ids"},
    {"force_words_ids"},
    {"constraints"},
    {"forced_bos_token_id"},
    {"forced_eos_token_id"},
    {"forced_decoder_ids"},
    {"suppress_tokens"},
    {"begin_suppress_tokens"},
    {"sequence_bias"},
    {"stop_strings"},
    {"token_healing", "false"},
    {"guidance_scale", "1"},
    {"watermarking_config"},
};

void refuse_any(const JsonValue& object, std::span<const Unsupported> settings,
                std::string_view cure) {
  for (const auto& [key, neutral] : settings) {
    if (!object[key].is_unset_or(neutral)) object[key].refuse(cure);
  }
}

std::optional<double> number_in(const JsonValue& value, Bounds bounds) {
  const std::optional<double> number = value.number();
  if (number && !bounds.hold(*number)) value.expect(bounds.text());
  return number;
}

std::optional<int> integer_in(const JsonValue& value, Bounds bounds) {
  if (!value.integer()) return std::nullopt;
  return static_cast<int>(*number_in(value, bounds));
}

JsonValue first_set(const JsonValue& first, const JsonValue& second) {
  return first.is_set() || !second.is_set() ? first : second;
}

// For a setting with a default that no tensor's shape would contradict, and no meaning for null.
void refuse_null(const JsonValue& value) {
  if (!value.absent() && !value.is_set()) value.expect("a value, or left out");
}

const ModelType& model_type_of(const JsonValue& json) {
  const std::string supported = names_of(model_types());
  const JsonValue name = json["model_type"];
  if (!name.is_set()) name.expect(supported);
  const ModelType* type = find_model_type(*name.string());
  if (type == nullptr) name.refuse(fmt::format("Use a model of type {}.", supported));
  for (const JsonValue& head : json["architectures"].items()) {
    const std::string text = head.string().value_or("");
    if (!text.ends_with("ForCausalLM") && !text.ends_with("LMHeadModel")) {
      head.refuse("Use a model that generates text.");
    }
  }
  return *type;
}

Activation activation_of(const JsonValue& value, Activation fallback) {
  const std::optional<std::string> name = value.string();
  if (!name) return fallback;
  if (name == "silu" || name == "swish") return Activation::silu;
  // All of these are the same tanh formula.
  constexpr std::array kTanhGelus{"gelu_new", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_fast",
                                  "gelu_accurate"};
  if (std::ranges::find(kTanhGelus, *name) != kTanhGelus.end()) return Activation::gelu_tanh;
  value.refuse("Use a model with silu or gelu_new.");
}

void read_shape(const JsonValue& json, const ModelType& type, ModelConfig& config) {
  // transformers takes its common names for any model, and lets them win.
  const auto size = [&](std::string_view ConfigKeys::* key, Bounds bounds, int fallback) {
    return integer_in(first_set(json[ConfigKeys{}.*key], json[type.keys.*key]), bounds)
        .value_or(fallback);
  };
  config.vocab_size = integer_in(json["vocab_size"], bounds::kVocab).value_or(type.vocab_size);
  config.hidden_size = size(&ConfigKeys::hidden_size, bounds::kHidden, type.hidden_size);
  config.layers = size(&ConfigKeys::layers, bounds::kLayers, type.layers);
  config.heads = size(&ConfigKeys::heads, bounds::kHeads, type.heads);
  config.context_length =
      size(&ConfigKeys::context_length, bounds::kPositions, type.context_length);
  config.ffn_size = integer_in(json[type.keys.ffn_size], bounds::kFfn)
                        .value_or(type.ffn_size > 0 ? type.ffn_size : 4 * config.hidden_size);
  const JsonValue kv_heads = json["num_key_value_heads"];
  config.kv_heads =
      integer_in(kv_heads, bounds::kHeads)
          .value_or(kv_heads.absent() && type.kv_heads > 0 ? type.kv_heads : config.heads);
  config.head_dim =
      integer_in(json["head_dim"], bounds::kHeadDim)
          .value_or(type.head_dim > 0 ? type.head_dim : config.hidden_size / config.heads);
}

std::vector<int> read_windows(const JsonValue& json, WindowRule rule, const ModelConfig& config) {
  const JsonValue size = json["sliding_window"];
  int window = 0;
  int64_t first_windowed = 0;
  if (rule == WindowRule::none) {
    if (size.integer().value_or(config.context_length) < config.context_length &&
        json["use_sliding_window"].boolean().value_or(true)) {
      size.refuse("A model of this type has no window; one with a window has the type mistral.");
    }
  } else if (rule == WindowRule::all_layers ||
             json["use_sliding_window"].boolean().value_or(false)) {
    window = size.absent() ? 4096 : integer_in(size, bounds::kPositions).value_or(0);
    if (rule == WindowRule::upper_layers) {
      first_windowed = json["max_window_layers"].integer().value_or(28);
    }
  }

  std::vector<int> windows(config.layers);
  for (int i = 0; i < config.layers; ++i) windows[i] = i >= first_windowed ? window : 0;
  if (!json["layer_types"].is_set()) return windows;

  const std::vector<JsonValue> kinds = json["layer_types"].items();
  if (kinds.size() != windows.size()) {
    json["layer_types"].expect(fmt::format("one name for each of {} layers", config.layers));
  }
  for (size_t i = 0; i < kinds.size(); ++i) {
    const bool slides = kinds[i].string() == "sliding_attention";
    if (!slides && kinds[i].string() != "full_attention") {
      kinds[i].refuse("Use a model with full_attention and sliding_attention only.");
    }
    if (slides && window == 0) kinds[i].expect("full_attention, as no sliding_window is in use");
    windows[i] = slides ? window : 0;
  }
  return windows;
}

double required_number(const JsonValue& value, Bounds bounds) {
  if (!value.is_set()) value.expect(bounds.text());
  return *number_in(value, bounds);
}

// To transformers, 0 in these settings is the same as leaving them out.
std::optional<double> unless_zero(const JsonValue& value) {
  return value.is_unset_or("0") ? std::nullopt : number_in(value, bounds::kPositive);
}

void read_yarn(const JsonValue& rope, int context_length, RopeScaling& scaling) {
  scaling.factor = number_in(rope["factor"], bounds::kRopeFactor)
                       .value_or(context_length / static_cast<double>(scaling.original_context));
  if (!bounds::kRopeFactor.hold(scaling.factor)) rope["factor"].expect(bounds::kRopeFactor.text());
  scaling.beta_fast = unless_zero(rope["beta_fast"]).value_or(scaling.beta_fast);
  scaling.beta_slow = unless_zero(rope["beta_slow"]).value_or(scaling.beta_slow);
  scaling.truncate = rope["truncate"].boolean().value_or(true);
  scaling.attention_factor = number_in(rope["attention_factor"], bounds::kPositive);
  if (!scaling.attention_factor && unless_zero(rope["mscale"]) &&
      unless_zero(rope["mscale_all_dim"])) {
    // Their ratio needs a logarithm, and libm's would let the bits depend on the machine.
    if (rope["mscale"].number() != rope["mscale_all_dim"].number()) {
      rope["mscale"].refuse("State the attention_factor that it stands for.");
    }
    scaling.attention_factor = 1;
  }
}

void read_rope(const JsonValue& json, ModelConfig& config) {
  const JsonValue rope =
      json["rope_scaling"].is_unset_or("null") ? json["rope_parameters"] : json["rope_scaling"];
  for (const auto& [key, value] : rope.members()) {
    if (value.is_object() || key.starts_with("mrope") || key == "llama_4_scaling_beta" ||
        (key == "partial_rotary_factor" && !value.is_unset_or("1"))) {
      value.refuse("Use a model with plain rotary positions, the same in every layer.");
    }
  }
  const JsonValue base = first_set(rope["rope_theta"], json["rope_theta"]);
  if (!base.is_set()) {
    refuse_null(rope["rope_theta"]);
    refuse_null(json["rope_theta"]);
  }
  if (!base.is_set() && json["rope_parameters"]["rope_theta"].is_set()) {
    json["rope_scaling"].refuse("Move its settings into rope_parameters, which has the base.");
  }
  config.rope_base = number_in(base, bounds::kRopeBase).value_or(10000);

  const JsonValue type = first_set(rope["rope_type"], rope["type"]);
  const std::string kind = type.string().value_or("default");
  RopeScaling& scaling = config.rope_scaling;
  if (kind == "default") return;
  if (kind == "linear") {
    scaling.kind = RopeScaling::Kind::linear;
    scaling.factor = required_number(rope["factor"], bounds::kRopeFactor);
    return;
  }
  if (kind != "llama3" && kind != "yarn") type.refuse("Use linear, llama3 or yarn scaling.");
  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  scaling.original_context =
      integer_in(first_set(json[kOriginal], rope[kOriginal]), bounds::kPositions)
          .value_or(config.context_length);
  if (kind == "yarn") {
    scaling.kind = RopeScaling::Kind::yarn;
    read_yarn(rope, config.context_length, scaling);
    return;
  }
  scaling.kind = RopeScaling::Kind::llama3;
  scaling.factor = required_number(rope["factor"], bounds::kRopeFactor);
  scaling.low_freq_factor = required_number(rope["low_freq_factor"], bounds::kPositive);
  scaling.high_freq_factor = required_number(rope["high_freq_factor"], bounds::kPositive);
  if (scaling.high_freq_factor <= scaling.low_freq_factor) {
    rope["high_freq_factor"].expect("above low_freq_factor");
  }
}

GenerationDefaults read_sampling(const JsonValue& json) {
  refuse_any(json, kUnsupportedInGeneration, "Remove that key to generate without it.");
  GenerationDefaults defaults;
  defaults.temperature = number_in(json["temperature"], bounds::kTemperature);
  if (json["do_sample"].boolean() == false) defaults.temperature = 0;
  if (const auto top_k = integer_in(json["top_k"], bounds::kTopK)) {
    defaults.top_k = std::max(*top_k, 0);
  }
  defaults.top_p = number_in(json["top_p"], bounds::kProbability);
  defaults.min_p = number_in(json["min_p"], bounds::kProbability);
  defaults.repetition_penalty = number_in(json["repetition_penalty"], bounds::kPositive);
  return defaults;
}

void add_end_tokens(const JsonValue& json, std::vector<TokenId>& tokens) {
  const JsonValue value = json["eos_token_id"];
  for (const JsonValue& id : value.is_array() ? value.items() : std::vector{value}) {
    if (const auto token = integer_in(id, {-1, 1 << 30})) tokens.push_back(*token);
  }
}

}  // namespace

ModelSettings settings_from_json(const JsonValue& json,
                                 const std::optional<JsonValue>& generation_config) {
  const ModelType& type = model_type_of(json);
  const Architecture& architecture = *find_architecture(type.architecture);
  refuse_any(json, std::array{Unsupported{"quantization_config"}, Unsupported{"quantization"}},
             "Use the original weights or a GGUF file.");
  refuse_any(json, kUnsupportedInModel, "Use a model without it.");
  refuse_any(json["auto_map"], std::array{Unsupported{"AutoModelForCausalLM"}},
             "Use a model that needs no code of its own.");

  for (const std::string_view key :
       {type.keys.heads, type.keys.context_length, type.keys.norm_epsilon, type.keys.activation}) {
    refuse_null(json[key]);
  }

  ModelSettings settings;
  settings.file_name = json.file_name();
  ModelConfig& config = settings.config;
  config.architecture = architecture.name;
  read_shape(json, type, config);
  config.norm_epsilon = static_cast<float>(
      number_in(json[type.keys.norm_epsilon], bounds::kEpsilon).value_or(type.norm_epsilon));
  config.activation = activation_of(json[type.keys.activation], architecture.activation);
  config.windows = read_windows(json, type.windows, config);
  if (architecture.rotary) read_rope(json, config);
  settings.tied = json["tie_word_embeddings"].boolean().value_or(type.tied);
  settings.attention_bias = json["attention_bias"].boolean().value_or(false);
  settings.mlp_bias = json["mlp_bias"].boolean().value_or(false);

  // Before generation_config.json existed, its keys stood in config.json.
  settings.generation = read_sampling(generation_config.value_or(json));
  std::vector<TokenId>& end_tokens = settings.generation.end_tokens;
  add_end_tokens(json, end_tokens);
  if (generation_config) add_end_tokens(*generation_config, end_tokens);
  if (end_tokens.empty() && json["eos_token_id"].absent() && type.end_token) {
    end_tokens.push_back(*type.end_token);
  }
  finish(settings);
  return settings;
}

ModelConfig draft_layers_from_json(const JsonValue& json) {
  const std::string name = json["model_type"].string().value_or("qwen3");
  if (name != "llama" && name != "qwen3") json["model_type"].refuse("Use llama or qwen3 layers.");
  refuse_any(json, kUnsupportedInModel, "Use a draft without it.");
  refuse_any(json,
             std::array{Unsupported{"attention_bias", "false"}, Unsupported{"mlp_bias", "false"}},
             "Use a draft without biases.");
  const ModelType& type = *find_model_type(name);
  ModelSettings settings;
  settings.file_name = json.file_name();
  ModelConfig& config = settings.config;
  config.architecture = name;
  read_shape(json, type, config);
  config.norm_epsilon = static_cast<float>(
      number_in(json["rms_norm_eps"], bounds::kEpsilon).value_or(type.norm_epsilon));
  config.activation = activation_of(json["hidden_act"], Activation::silu);
  // Only the layers that are listed as sliding have a window, whatever their type.
  config.windows = json["layer_types"].is_set() ? read_windows(json, WindowRule::all_layers, config)
                                                : std::vector<int>(config.layers);
  read_rope(json, config);
  finish(settings);
  return config;
}

}  // namespace tandem
