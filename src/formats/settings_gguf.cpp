// A GGUF file's metadata, as llama.cpp's converter writes it.

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "formats/architectures.h"
#include "formats/settings.h"

namespace tandem {
namespace {

// The keys under one prefix. It remembers which were read, so that the rest can be refused.
class KeyReader {
 public:
  KeyReader(const GgufMetadata& metadata, std::string prefix)
      : metadata_(metadata), prefix_(std::move(prefix)) {}

  std::optional<double> number(std::string_view key, Bounds bounds) {
    const std::optional<double> value = metadata_.number(use(key));
    if (value && !bounds.hold(*value)) {
      fail("{}: '{}{}' is {}, but should be {}.", metadata_.file_name(), prefix_, key, *value,
           bounds.text());
    }
    return value;
  }

  std::optional<int> integer(std::string_view key, Bounds bounds) {
    if (!metadata_.integer(use(key))) return std::nullopt;
    return static_cast<int>(*number(key, bounds));
  }

  std::optional<std::string> string(std::string_view key) { return metadata_.string(use(key)); }

  template <class T>
  T required(std::string_view key, std::optional<T> (KeyReader::*read)(std::string_view, Bounds),
             Bounds bounds) {
    const std::optional<T> value = (this->*read)(key, bounds);
    if (!value) {
      fail("{}: the key '{}{}' is missing. Convert the model again.", metadata_.file_name(),
           prefix_, key);
    }
    return *value;
  }

  int size(std::string_view key, Bounds bounds) {
    return required(key, &KeyReader::integer, bounds);
  }

  // Refuses any value but the one at which the setting has no effect.
  void allow_only(std::string_view key, double neutral) {
    if (metadata_.number(use(key)).value_or(neutral) != neutral) refuse(key);
  }

  void allow_only_true(std::string_view key) {
    if (!metadata_.boolean(use(key)).value_or(true)) refuse(key);
  }

  void ignore(std::string_view key) { use(key); }

  void refuse_the_rest() const {
    for (const auto& [key, value] : metadata_.values()) {
      if (key.starts_with(prefix_) && !used_.contains(key)) refuse(key.substr(prefix_.size()));
    }
  }

  [[noreturn]] void refuse(std::string_view key) const {
    const std::string name = prefix_ + std::string(key);
    const GgufMetadata::Value& value = metadata_.values().at(name);
    std::string shown = "set";
    if (const auto* text = std::get_if<std::string>(&value)) shown = printable(*text, 60);
    if (const auto* whole = std::get_if<int64_t>(&value)) shown = fmt::format("{}", *whole);
    if (const auto* real = std::get_if<double>(&value)) shown = fmt::format("{:g}", *real);
    if (const auto* flag = std::get_if<bool>(&value)) shown = fmt::format("{}", *flag);
    fail("{}: '{}' is {}, which is not supported. Use a model without it.", metadata_.file_name(),
         printable(name), shown);
  }

 private:
  const std::string& use(std::string_view key) {
    return *used_.insert(prefix_ + std::string(key)).first;
  }

  const GgufMetadata& metadata_;
  std::string prefix_;
  std::set<std::string> used_;
};

const Architecture& architecture_of(const GgufMetadata& metadata) {
  const std::string& file = metadata.file_name();
  const std::string kind = metadata.string("general.type").value_or("model");
  if (kind != "model") {
    fail("{}: 'general.type' is {}, which is not supported. Use a whole model.", file,
         printable(kind));
  }
  const std::optional<std::string> name = metadata.string("general.architecture");
  if (!name) fail("{}: the key 'general.architecture' is missing. Convert the model again.", file);
  const Architecture* architecture = find_architecture(*name);
  if (architecture == nullptr) {
    fail("{}: 'general.architecture' is {}, which is not supported. Use a model of type {}.", file,
         printable(*name), names_of(architectures()));
  }
  return *architecture;
}

void read_gguf_rope(KeyReader& keys, ModelConfig& config) {
  keys.allow_only("rope.dimension_count", config.head_dim);
  config.rope_base = keys.number("rope.freq_base", bounds::kRopeBase).value_or(10000);

  // Files of all ages write a factor of 0 for no scaling, and the oldest name no type.
  const Bounds factors{0, bounds::kRopeFactor.most};
  const double old_factor = keys.number("rope.scale_linear", factors).value_or(0);
  const double factor = keys.number("rope.scaling.factor", factors).value_or(old_factor);
  const std::string kind = keys.string("rope.scaling.type").value_or("linear");
  if (kind != "none" && kind != "linear" && kind != "yarn") keys.refuse("rope.scaling.type");
  const std::optional<int> original =
      keys.integer("rope.scaling.original_context_length", bounds::kPositions);
  keys.ignore("rope.scaling.finetuned");
  keys.allow_only("rope.scaling.attn_factor", 1);
  if (kind == "none" || factor == 0 || (kind == "linear" && factor == 1)) return;

  RopeScaling& scaling = config.rope_scaling;
  scaling.kind = kind == "linear" ? RopeScaling::Kind::linear : RopeScaling::Kind::yarn;
  scaling.factor = keys.number("rope.scaling.factor", bounds::kRopeFactor).value_or(old_factor);
  if (scaling.factor < bounds::kRopeFactor.least) keys.refuse("rope.scale_linear");
  if (kind == "linear") return;
  const auto yarn = [&](std::string_view key) {
    return keys.number("rope.scaling.yarn_" + std::string(key), bounds::kPositive);
  };
  scaling.original_context = original.value_or(config.context_length);
  scaling.beta_fast = yarn("beta_fast").value_or(scaling.beta_fast);
  scaling.beta_slow = yarn("beta_slow").value_or(scaling.beta_slow);
  scaling.attention_factor = yarn("attn_factor");
  keys.allow_only("rope.scaling.yarn_ext_factor", 1);
}

ModelConfig read_config(const GgufMetadata& metadata, const Architecture& architecture) {
  KeyReader keys(metadata, std::string(architecture.name) + ".");
  for (const std::string_view key :
       {"expert_count", "expert_used_count", "pooling_type", "attn_logit_softcapping",
        "final_logit_softcapping", "attention.max_alibi_bias", "attention.clamp_kqv"}) {
    keys.allow_only(key, 0);
  }
  keys.allow_only_true("attention.causal");
  keys.ignore("tensor_data_layout");  // Early files name the only layout there is.
  keys.ignore("vocab_size");          // The embedding's rows say it.

  ModelConfig config;
  config.architecture = architecture.name;
  config.activation = architecture.activation;
  config.hidden_size = keys.size("embedding_length", bounds::kHidden);
  config.ffn_size = keys.size("feed_forward_length", bounds::kFfn);
  config.layers = keys.size("block_count", bounds::kLayers);
  config.context_length = keys.size("context_length", bounds::kPositions);
  config.heads = keys.size("attention.head_count", bounds::kHeads);
  config.kv_heads = keys.integer("attention.head_count_kv", bounds::kHeads).value_or(config.heads);
  config.head_dim = keys.integer("attention.key_length", bounds::kHeadDim)
                        .value_or(config.hidden_size / config.heads);
  keys.allow_only("attention.value_length", config.head_dim);
  config.norm_epsilon = static_cast<float>(
      keys.required(architecture.gguf_epsilon_key, &KeyReader::number, bounds::kEpsilon));

  const int window =
      keys.integer("attention.sliding_window", {0, bounds::kPositions.most}).value_or(0);
  const bool slides = window > 0 && window < config.context_length;
  if (slides && !architecture.gguf_window_covers_all_layers) {
    keys.refuse("attention.sliding_window");
  }
  config.windows.assign(config.layers, slides ? window : 0);

  if (architecture.rotary) read_gguf_rope(keys, config);
  keys.refuse_the_rest();
  return config;
}

GenerationDefaults read_gguf_sampling(const GgufMetadata& metadata) {
  KeyReader keys(metadata, "general.sampling.");
  GenerationDefaults defaults;
  defaults.temperature = keys.number("temp", bounds::kTemperature);
  if (const auto top_k = keys.integer("top_k", bounds::kTopK)) defaults.top_k = std::max(*top_k, 0);
  defaults.top_p = keys.number("top_p", bounds::kProbability);
  defaults.min_p = keys.number("min_p", bounds::kProbability);
  defaults.repetition_penalty = keys.number("penalty_repeat", bounds::kPositive);
  if (defaults.repetition_penalty.value_or(1) == 1) {
    keys.ignore("penalty_last_n");
  } else {
    keys.allow_only("penalty_last_n", -1);
  }
  keys.allow_only("mirostat", 0);
  keys.allow_only("xtc_probability", 0);
  // These only tune the two samplers that were just found to be off.
  for (const auto* key : {"mirostat_tau", "mirostat_eta", "xtc_threshold"}) keys.ignore(key);
  keys.refuse_the_rest();
  return defaults;
}

std::vector<TokenId> read_end_tokens(const GgufMetadata& metadata) {
  std::vector<TokenId> ends;
  for (const auto* key : {"eos_token_id", "eot_token_id", "eom_token_id"}) {
    const int64_t id = metadata.integer("tokenizer.ggml." + std::string(key)).value_or(-1);
    if (id >= 0 && id < bounds::kVocab.most) ends.push_back(static_cast<TokenId>(id));
  }
  // Conversion keeps one of a model's end tokens, so the others are known only by their spelling.
  constexpr std::array kSpellings{"<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>",
                                  "<|endoftext|>"};
  constexpr int64_t kControlToken = 3;
  const auto* tokens = metadata.strings("tokenizer.ggml.tokens");
  const auto* kinds = metadata.integers("tokenizer.ggml.token_type");
  if (tokens == nullptr || kinds == nullptr) return ends;
  for (size_t id = 0; id < std::min(tokens->size(), kinds->size()); ++id) {
    if ((*kinds)[id] == kControlToken &&
        std::ranges::find(kSpellings, (*tokens)[id]) != kSpellings.end()) {
      ends.push_back(static_cast<TokenId>(id));
    }
  }
  return ends;
}

}  // namespace

ModelSettings settings_from_gguf(const GgufMetadata& metadata, int64_t vocab_size) {
  ModelSettings settings;
  settings.file_name = metadata.file_name();
  settings.config = read_config(metadata, architecture_of(metadata));
  if (!bounds::kVocab.hold(static_cast<double>(vocab_size))) {
    fail(
        "{}: the tensor 'token_embd.weight' is missing, or its rows are not {}. Convert the "
        "model again.",
        settings.file_name, bounds::kVocab.text());
  }
  settings.config.vocab_size = static_cast<int>(vocab_size);
  settings.generation = read_gguf_sampling(metadata);
  settings.generation.end_tokens = read_end_tokens(metadata);
  finish(settings);
  return settings;
}

}  // namespace tandem
