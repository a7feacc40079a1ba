#include "models/draft/config.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include <cctype>
#include "base/error.h"
#include "models/text/llama.h"

namespace tandem {
namespace {

using Json = nlohmann::ordered_json;

// The release whose layout we write.
constexpr const char* kSpeculatorsVersion = "0.7.0";

struct Flag {
  const char* key;
  bool DraftConfig::* value;
  DraftType type;
};

constexpr Flag kFlags[]{
    {"norm_before_fc", &DraftConfig::norm_before_fc, DraftType::eagle3},
    {"fc_norm", &DraftConfig::fc_norm, DraftType::eagle3},
    {"norm_before_residual", &DraftConfig::norm_before_residual, DraftType::eagle3},
    {"norm_output", &DraftConfig::norm_output, DraftType::eagle3},
    {"embed_requires_grad", &DraftConfig::embed_requires_grad, DraftType::eagle3},
    {"sliding_window_non_causal", &DraftConfig::sliding_window_non_causal, DraftType::dflash},
    {"sample_from_anchor", &DraftConfig::sample_from_anchor, DraftType::dflash},
};

const char* taps_key(DraftType type) {
  return type == DraftType::eagle3 ? "eagle_aux_hidden_state_layer_ids"
                                   : "aux_hidden_state_layer_ids";
}

int bounded(const JsonValue& value, int least, int most, int fallback = -1) {
  const int64_t number = value.integer().value_or(fallback);
  if (number < least || number > most) value.expect(fmt::format("from {} to {}", least, most));
  return static_cast<int>(number);
}

Json rope_of(const TransformerConfig& config) {
  const RopeScaling& scaling = config.rope.scaling;
  constexpr std::array kNames{"default", "linear", "llama3", "yarn"};
  Json rope{{"rope_type", kNames.at(static_cast<size_t>(scaling.kind))},
            {"rope_theta", config.rope.base}};
  if (scaling.kind != RopeScaling::Kind::none) rope["factor"] = scaling.factor;
  if (scaling.kind == RopeScaling::Kind::llama3) {
    rope["original_max_position_embeddings"] = scaling.original_context;
    rope["low_freq_factor"] = scaling.low_freq_factor;
    rope["high_freq_factor"] = scaling.high_freq_factor;
  } else if (scaling.kind == RopeScaling::Kind::yarn) {
    rope["original_max_position_embeddings"] = scaling.original_context;
    rope["beta_fast"] = scaling.beta_fast;
    rope["beta_slow"] = scaling.beta_slow;
    rope["truncate"] = scaling.truncate;
    if (scaling.attention_factor) rope["attention_factor"] = *scaling.attention_factor;
  }
  return rope;
}

Json layers_of(const TransformerConfig& config, bool norms_heads) {
  Json kinds = Json::array();
  for (const int window : config.windows) {
    kinds.push_back(window > 0 ? "sliding_attention" : "full_attention");
  }
  const int window = std::ranges::max(config.windows);
  return {{"model_type", norms_heads ? "qwen3" : "llama"},
          {"vocab_size", config.vocab_size},
          {"hidden_size", config.hidden_size},
          {"intermediate_size", config.mlp.size},
          {"num_hidden_layers", config.layers},
          {"num_attention_heads", config.attention.heads},
          {"num_key_value_heads", config.attention.kv_heads},
          {"head_dim", config.attention.head_dim},
          {"hidden_act", config.mlp.activation == TANDEM_SILU ? "silu" : "gelu_new"},
          {"rms_norm_eps", config.norm.epsilon},
          {"max_position_embeddings", config.context_length},
          {"rope_parameters", rope_of(config)},
          {"layer_types", kinds},
          {"sliding_window", window > 0 ? Json(window) : Json()},
          {"use_sliding_window", window > 0},
          {"tie_word_embeddings", false}};
}

void read_layers(const JsonValue& json, DraftConfig& draft) {
  const std::string type = json["model_type"].string().value_or("qwen3");
  if (type != "llama" && type != "qwen3") json["model_type"].refuse("Use llama or qwen3 layers.");
  refuse_any(json,
             std::array{Unsupported{"attention_bias", "false"}, Unsupported{"mlp_bias", "false"}},
             "Use a draft without biases.");
  draft.norms_heads = type == "qwen3";
  Config config(json, json);
  TransformerConfig& c = draft.layers;
  c = read_transformer_config(config, draft.norms_heads ? kQwen3Defaults : kLlamaDefaults);
  // Only the layers that are listed as sliding have a window, whatever their type.
  if (json["layer_types"].is_set()) set_windows(config, c, read_window(config, c, 4096));
  config.refuse_unread("Use a draft without it.");
}

}  // namespace

void check_trainable(const ModelDescription& target, const std::string& name) {
  if (target.draft_base) return;
  fail(
      "{}: these drafts need a model that is built like Llama, such as Mistral, Qwen or Gemma. Use "
      "--draft ngram, or a smaller model as the draft.",
      name);
}

DraftConfig DraftConfig::for_target(DraftType type, const ModelDescription& target, int layer_count,
                                    int window) {
  DraftConfig config;
  config.type = type;
  config.norms_heads = type == DraftType::dflash;
  std::string architecture = target.info.architecture;
  architecture.front() = static_cast<char>(std::toupper(architecture.front()));
  config.target_architectures = {architecture + "ForCausalLM"};

  // Only the sizes carry over, and none of the target's biases, names or partial RoPE.
  const TransformerConfig& base = target.draft_base.value();
  TransformerConfig& c = config.layers;
  c.vocab_size = base.vocab_size;
  c.hidden_size = base.hidden_size;
  c.context_length = base.context_length;
  c.layers = layer_count;
  c.windows.assign(layer_count, window);
  c.norm = {base.norm.epsilon};
  c.rope = {base.attention.head_dim, base.rope.base, base.rope.scaling};
  c.attention = {base.attention.heads, base.attention.kv_heads, base.attention.head_dim};
  c.mlp = {base.mlp.size, TANDEM_SILU};
  return config;
}

std::vector<int> default_taps(int target_layers) {
  std::vector<int> taps{2, target_layers / 2, target_layers - 3};
  for (int& tap : taps) tap = std::clamp(tap, 0, target_layers - 1);
  return taps;
}

DraftConfig DraftConfig::from_json(const JsonValue& json, int target_layers) {
  const JsonValue name = json["speculators_model_type"];
  if (name.string() != "eagle3" && name.string() != "dflash") {
    name.refuse("Use an eagle3 or a dflash draft.");
  }
  DraftConfig config;
  config.type = name.string() == "eagle3" ? DraftType::eagle3 : DraftType::dflash;
  const JsonValue layers = json["transformer_layer_config"];
  if (!layers.is_object()) layers.expect("the settings of the draft's layers");
  read_layers(layers, config);
  const int width = config.layers.hidden_size;
  if (json["target_hidden_size"].integer().value_or(width) != width) {
    json["target_hidden_size"].refuse("Use a draft that is as wide as its target.");
  }
  config.draft_vocab_size = bounded(json["draft_vocab_size"], 1, config.layers.vocab_size, 32000);

  const JsonValue taps = json[taps_key(config.type)];
  for (const JsonValue& tap : taps.items()) {
    config.taps.push_back(bounded(tap, 0, static_cast<int>(bounds::kLayers.most)));
  }
  if (config.taps.size() > kMostTaps) taps.expect(fmt::format("up to {} layers", kMostTaps));
  if (config.taps.empty()) config.taps = default_taps(target_layers);

  const JsonValue target = json["speculators_config"]["verifier"];
  config.target_name = target["name_or_path"].string().value_or("");
  for (const JsonValue& architecture : target["architectures"].items()) {
    config.target_architectures.push_back(architecture.text());
  }
  for (const Flag& flag : kFlags) {
    config.*flag.value = flag.type == config.type && json[flag.key].boolean().value_or(false);
  }
  for (const JsonValue& method : json["speculators_config"]["proposal_methods"].items()) {
    config.speculative_tokens =
        bounded(method["speculative_tokens"], 1, kLargestBlock, config.speculative_tokens);
  }
  if (config.type == DraftType::dflash) {
    config.block_size = bounded(json["block_size"], 2, kLargestBlock, 8);
    config.mask_token = bounded(json["mask_token_id"], 0, config.layers.vocab_size - 1);
    config.speculative_tokens = config.block_size - (config.sample_from_anchor ? 0 : 1);
  }
  return config;
}

std::string DraftConfig::to_json() const {
  const Json proposal{{"proposal_type", "greedy"},
                      {"speculative_tokens", speculative_tokens},
                      {"verifier_accept_k", 1},
                      {"accept_tolerance", 0.0}};
  Json json{
      {"architectures", {type == DraftType::eagle3 ? "Eagle3Speculator" : "DFlashSpeculator"}},
      {"speculators_model_type", draft_type_name(type)},
      {"speculators_version", kSpeculatorsVersion},
      {"speculators_config",
       {{"algorithm", draft_type_name(type)},
        {"default_proposal_method", "greedy"},
        {"proposal_methods", Json::array({proposal})},
        {"verifier", {{"name_or_path", target_name}, {"architectures", target_architectures}}}}},
      {"transformer_layer_config", layers_of(layers, norms_heads)},
      {"dtype", "bfloat16"},
      {"draft_vocab_size", draft_vocab_size},
      {"target_hidden_size", nullptr},
      {taps_key(type), taps}};
  for (const Flag& flag : kFlags) {
    if (flag.type == type) json[flag.key] = this->*flag.value;
  }
  if (type == DraftType::dflash) {
    json["block_size"] = block_size;
    json["mask_token_id"] = mask_token;
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace tandem
