// config.json and generation_config.json, as transformers 4 and 5 write them.

#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/settings_json.h"

namespace tandem {
namespace {

using config_json::first_set;
using config_json::integer_in;
using config_json::number_in;

// A setting that we do not implement, and the value at which it has no effect.
struct Unsupported {
  std::string_view key;
  std::string_view neutral = "null";
};

constexpr Unsupported kUnsupportedInModel[]{
    {"rotary_pct", "1"},
    {"rope_interleaved", "false"},
    {"n_routed_experts", "0"},
    {"attn_logit_softcapping", "0"},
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

void refuse_rotation(const JsonValue& json) {
  for (const auto& [key, value] : json.members()) {
    if (names_weight_rotation(key) && !value.is_unset_or("false") && !value.is_unset_or("0")) {
      value.refuse("It marks rotated weights. Use the original ones.");
    }
  }
}

// Those that some families have, and others do not.
void refuse_foreign_settings(const JsonValue& json, const Architecture& architecture,
                             std::string_view cure) {
  const auto refuse = [&](Unsupported setting) { refuse_any(json, {&setting, 1}, cure); };
  const Family family = architecture.family;
  refuse_any(json, kUnsupportedInModel, cure);
  refuse_rotation(json);
  if (family != Family::qwen35) refuse({"partial_rotary_factor", "1"});
  if (family != Family::gemma3 && family != Family::gemma4)
    refuse({"final_logit_softcapping", "0"});
  if (!architecture.transformers_experts.empty()) return;
  refuse({"num_local_experts", "0"});
  refuse({"num_experts", "0"});
}

// Its settings for text may be nested beside those for images and sound.
bool is_multimodal(const ModelType& type) {
  const Family family = find_architecture(type.architecture)->family;
  return family == Family::qwen35 || family == Family::gemma3 || family == Family::gemma4;
}

const ModelType& model_type_of(const JsonValue& json) {
  const std::string supported = names_of(model_types());
  const JsonValue name = json["model_type"];
  if (!name.is_set()) name.expect(supported);
  const std::string given = *name.string();
  const bool is_text_part = given.ends_with("_text");
  const ModelType* type =
      find_by_name(model_types(), is_text_part ? given.substr(0, given.rfind('_')) : given);
  if (type == nullptr || (is_text_part && !is_multimodal(*type))) {
    name.refuse(fmt::format("Use a model of type {}.", supported));
  }
  return *type;
}

void check_generates(const JsonValue& json, const ModelType& type) {
  for (const JsonValue& head : json["architectures"].items()) {
    const std::string text = head.string().value_or("");
    if (!text.ends_with("ForCausalLM") && !text.ends_with("LMHeadModel") &&
        !(is_multimodal(type) && text.ends_with("ForConditionalGeneration"))) {
      head.refuse("Use a model that generates text.");
    }
  }
}

Activation activation_of(const JsonValue& value, Activation fallback) {
  const std::optional<std::string> name = value.string();
  if (!name) return fallback;
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "gelu" && fallback == Activation::gelu_erf) return fallback;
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
  config.ffn_size = integer_in(type.name == "nomic_bert"
                                   ? first_set(json["intermediate_size"], json[type.keys.ffn_size])
                                   : json[type.keys.ffn_size],
                               bounds::kFfn)
                        .value_or(type.ffn_size > 0 ? type.ffn_size : 4 * config.hidden_size);
  const JsonValue kv_heads = json["num_key_value_heads"];
  config.kv_heads =
      integer_in(kv_heads, bounds::kHeads)
          .value_or(kv_heads.absent() && type.kv_heads > 0 ? type.kv_heads : config.heads);
  config.head_dim =
      integer_in(json["head_dim"], bounds::kHeadDim)
          .value_or(type.head_dim > 0 ? type.head_dim : config.hidden_size / config.heads);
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
  for (const JsonValue& id : json["suppress_tokens"].items()) {
    if (const auto token = integer_in(id, {0, 1 << 30}))
      defaults.suppressed_tokens.push_back(*token);
  }
  return defaults;
}

void add_end_tokens(const JsonValue& json, std::vector<TokenId>& tokens) {
  const JsonValue value = json["eos_token_id"];
  for (const JsonValue& id : value.is_array() ? value.items() : std::vector{value}) {
    if (const auto token = integer_in(id, {-1, 1 << 30})) tokens.push_back(*token);
  }
}

}  // namespace

ModelSettings settings_from_json(const JsonValue& whole,
                                 const std::optional<JsonValue>& generation_config,
                                 const OtherFiles& files) {
  const ModelType& type = model_type_of(whole);
  const Architecture& architecture = *find_architecture(type.architecture);
  const bool encodes = architecture.family == Family::bert || (files && files(kModulesFile));
  if (!encodes) check_generates(whole, type);
  const bool nested = is_multimodal(type) && whole["model_type"].string() == type.name;
  const JsonValue json = nested ? whole["text_config"] : whole;
  if (architecture.family != Family::gpt_oss ||
      whole["quantization_config"]["quant_method"].string() != "mxfp4") {
    refuse_any(whole,
               std::array{Unsupported{"quantization_config"}, Unsupported{"quantization"},
                          Unsupported{"compression_config"}},
               "Use the original weights or a GGUF file.");
  }
  if (nested) refuse_rotation(whole);
  refuse_foreign_settings(json, architecture, "Use a model without it.");
  refuse_any(whole["auto_map"], std::array{Unsupported{"AutoModelForCausalLM"}},
             "Use a model that needs no code of its own.");

  for (const std::string_view key :
       {type.keys.heads, type.keys.context_length, type.keys.norm_epsilon, type.keys.activation}) {
    config_json::refuse_null(json[key]);
  }

  ModelSettings settings;
  settings.file_name = json.file_name();
  ModelConfig& config = settings.config;
  config.architecture = architecture.name;
  read_shape(json, type, config);
  config.norm_epsilon = static_cast<float>(
      number_in(json[type.keys.norm_epsilon], bounds::kEpsilon).value_or(type.norm_epsilon));
  config.activation = activation_of(json[type.keys.activation], architecture.activation);
  config_json::read_layers(json, type, settings);
  if (architecture.rotary) config_json::read_rope(json, type, config);
  settings.tied = first_set(whole["tie_word_embeddings"], json["tie_word_embeddings"])
                      .boolean()
                      .value_or(type.tied);
  settings.attention_bias = json["attention_bias"].boolean().value_or(type.attention_bias);
  settings.mlp_bias = json["mlp_bias"].boolean().value_or(false);
  if (encodes) {
    config_json::read_encoder(json, type, files, settings);
    finish(settings);
    return settings;
  }

  // Before generation_config.json existed, its keys stood in config.json.
  settings.generation = read_sampling(generation_config.value_or(json));
  std::vector<TokenId>& end_tokens = settings.generation.end_tokens;
  add_end_tokens(json, end_tokens);
  if (nested) add_end_tokens(whole, end_tokens);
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
  refuse_foreign_settings(json, *find_architecture(name), "Use a draft without it.");
  refuse_any(json,
             std::array{Unsupported{"attention_bias", "false"}, Unsupported{"mlp_bias", "false"}},
             "Use a draft without biases.");
  ModelType type = *find_by_name(model_types(), name);
  type.windows = WindowRule::all_layers;
  ModelSettings settings;
  settings.file_name = json.file_name();
  ModelConfig& config = settings.config;
  config.architecture = name;
  read_shape(json, type, config);
  config.norm_epsilon = static_cast<float>(
      number_in(json["rms_norm_eps"], bounds::kEpsilon).value_or(type.norm_epsilon));
  config.activation = activation_of(json["hidden_act"], Activation::silu);
  // Only the layers that are listed as sliding have a window, whatever their type.
  config.windows = json["layer_types"].is_set() ? config_json::read_windows(json, type, config)
                                                : std::vector<int>(config.layers);
  config_json::read_rope(json, type, config);
  finish(settings);
  return config;
}

}  // namespace tandem
