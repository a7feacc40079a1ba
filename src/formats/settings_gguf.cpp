// A GGUF file's metadata, as llama.cpp's converter writes it.

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/error.h"
#include "formats/architectures.h"
#include "formats/end_tokens.h"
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

  // One value for all layers, or a list with one for each.
  std::vector<int> per_layer(std::string_view key, Bounds bounds, int layers,
                             std::optional<int> otherwise = std::nullopt) {
    const auto found = metadata_.values().find(use(key));
    const auto* list = found == metadata_.values().end()
                           ? nullptr
                           : std::get_if<std::vector<int64_t>>(&found->second);
    if (list == nullptr) {
      return std::vector<int>(
          layers, otherwise ? integer(key, bounds).value_or(*otherwise) : size(key, bounds));
    }
    const auto is_within = [&](int64_t value) { return bounds.hold(static_cast<double>(value)); };
    if (std::ssize(*list) != layers || !std::ranges::all_of(*list, is_within)) {
      fail("{}: '{}{}' should have {} values, each {}. Convert the model again.",
           metadata_.file_name(), prefix_, key, layers, bounds.text());
    }
    return {list->begin(), list->end()};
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
  keys.allow_only("rope.dimension_count",
                  config.rotary_dim > 0 ? config.rotary_dim : config.head_dim);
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

void read_gguf_experts(KeyReader& keys, const Architecture& architecture, ModelConfig& config) {
  const bool optional = architecture.family == Family::gemma4;
  if (architecture.transformers_experts.empty() ||
      (optional && keys.integer("expert_count", {0, bounds::kExperts.most}).value_or(0) == 0)) {
    for (const auto* key : {"expert_count", "expert_used_count"}) keys.allow_only(key, 0);
    if (optional) keys.ignore("expert_feed_forward_length");
    return;
  }
  if (architecture.family != Family::qwen35)
    keys.allow_only("expert_shared_feed_forward_length", 0);
  config.experts = {keys.size("expert_count", bounds::kExperts),
                    keys.size("expert_used_count", bounds::kUsedExperts),
                    keys.size("expert_feed_forward_length", bounds::kFfn)};
  keys.allow_only_true("expert_weights_norm");
  keys.allow_only("expert_gating_func", 1);  // Softmax.
  for (LayerShape& layer : config.shapes) {
    layer.sparse = true;
    if (architecture.family == Family::qwen35) {
      layer.ffn_size = config.ffn_size =
          keys.size("expert_shared_feed_forward_length", bounds::kFfn);
    } else if (!optional) {
      layer.ffn_size = 0;
    }
  }
}

void read_gguf_windows(KeyReader& keys, const Architecture& architecture, ModelConfig& config) {
  const int window =
      keys.integer("attention.sliding_window", {0, bounds::kPositions.most}).value_or(0);
  if (architecture.window_period == 0) {
    const bool slides = window > 0 && window < config.context_length;
    if (slides && !architecture.gguf_window_covers_all_layers) {
      keys.refuse("attention.sliding_window");
    }
    config.windows.assign(config.layers, slides ? window : 0);
    return;
  }
  // A list says which layers slide, and a single number is the period.
  const std::vector<int> pattern =
      keys.per_layer("attention.sliding_window_pattern", {0, bounds::kLayers.most}, config.layers,
                     architecture.window_period);
  const bool is_list = architecture.family == Family::gemma4 || std::ranges::min(pattern) == 0;
  for (int i = 0; i < config.layers; ++i) {
    config.windows.push_back((is_list ? pattern[i] : (i + 1) % pattern[i]) != 0 ? window : 0);
  }
}

void read_gguf_delta(KeyReader& keys, int blocks, ModelConfig& config) {
  const int period = keys.integer("full_attention_interval", bounds::kLayers).value_or(4);
  const std::vector<int> listed = keys.per_layer("attention.recurrent_layers", {0, 1}, blocks, -1);
  for (int i = 0; i < config.layers; ++i)
    config.shapes[i].recurrent = (listed[i] < 0 ? (i + 1) % period : listed[i]) != 0;
  DeltaShape& delta = config.delta;
  delta.key_heads = keys.size("ssm.group_count", bounds::kHeads);
  delta.value_heads = keys.size("ssm.time_step_rank", bounds::kHeads);
  delta.key_dim = keys.size("ssm.state_size", bounds::kHeadDim);
  const int values = keys.size("ssm.inner_size", bounds::kFfn);
  delta.value_dim = values / delta.value_heads;
  if (values % delta.value_heads != 0 || !bounds::kHeadDim.hold(delta.value_dim)) {
    keys.refuse("ssm.inner_size");
  }
  delta.tiled = true;
  keys.allow_only("ssm.conv_kernel", DeltaShape::kTaps);
  config.rotary_dim = keys.size("rope.dimension_count", bounds::kHeadDim);
  keys.ignore("rope.dimension_sections");  // For text, they come to plain positions.
}

void read_gguf_gemma4(KeyReader& keys, ModelSettings& settings) {
  ModelConfig& config = settings.config;
  config.attention_scale = 1;
  settings.global_values.reset();
  config.layer_input_size =
      keys.integer("embedding_length_per_layer_input", {0, bounds::kHidden.most}).value_or(0);
  const int head_dim = keys.size("attention.key_length_swa", bounds::kHeadDim);
  keys.allow_only("attention.value_length_swa", head_dim);
  keys.allow_only("rope.dimension_count_swa", head_dim);
  const int sharing =
      keys.integer("attention.shared_kv_layers", {0, config.layers - 1.0}).value_or(0);
  for (int i = 0; i < config.layers; ++i) {
    if (config.windows[i] > 0) config.shapes[i].head_dim = head_dim;
    config.shapes[i].shares_kv = i >= config.layers - sharing;
  }
}

void read_gguf_family(KeyReader& keys, Family family, ModelSettings& settings) {
  ModelConfig& config = settings.config;
  if (family == Family::gemma3 || family == Family::gemma4) {
    config.window_rope_base = keys.number("rope.freq_base_swa", bounds::kRopeBase).value_or(10000);
    config.logit_cap = static_cast<float>(
        keys.number("final_logit_softcapping", {0, bounds::kPositive.most}).value_or(0));
  } else {
    keys.allow_only("final_logit_softcapping", 0);
  }
  if (family == Family::qwen35)
    read_gguf_delta(keys, config.layers + settings.unused_layers, config);
  if (family == Family::gemma4) read_gguf_gemma4(keys, settings);
  // No key says these. The one Gemma 3 whose scale is not the usual one has 62 layers.
  if (family == Family::gemma3 && config.layers == 62) {
    config.attention_scale = std::sqrt(static_cast<float>(config.heads) / config.hidden_size);
  }
  if (family == Family::gpt_oss) {
    config.experts.limit = kGptOssLimit;
    config.rope_scaling.truncate = false;
  }
}

// llama.cpp brings every vector to length 1, and leaves scores as they are.
void read_gguf_encoder(const GgufMetadata& metadata, KeyReader& keys, Family family,
                       ModelConfig& config) {
  constexpr std::array kByNumber{Pooling::mean, Pooling::mean, Pooling::first, Pooling::last,
                                 Pooling::first};
  constexpr int kRank = 4;
  const bool is_bert = family == Family::bert;
  const int pooling = keys.integer("pooling_type", {0, kRank}).value_or(0);
  if (is_bert) {
    keys.ignore("attention.causal");
  } else {
    keys.allow_only_true("attention.causal");
    if (pooling == kRank) keys.refuse("pooling_type");
    if (pooling == 0) return;
  }
  EncoderConfig& encoder = config.encoder.emplace();
  const auto* labels = metadata.strings(config.architecture + ".classifier.output_labels");
  if (labels == nullptr || labels->size() == 1) keys.ignore("classifier.output_labels");
  encoder.ranks = pooling == kRank;
  encoder.sigmoid = false;
  encoder.pooling = {kByNumber.at(pooling)};
  encoder.pooling_is_assumed = pooling == 0;
  encoder.normalized = true;
  encoder.token_types = KeyReader(metadata, "tokenizer.ggml.")
                            .integer("token_type_count", bounds::kTokenTypes)
                            .value_or(2);
}

void read_config(const GgufMetadata& metadata, const Architecture& architecture,
                 ModelSettings& settings) {
  KeyReader keys(metadata, std::string(architecture.name) + ".");
  for (const std::string_view key :
       {"attn_logit_softcapping", "attention.max_alibi_bias", "attention.clamp_kqv"}) {
    keys.allow_only(key, 0);
  }
  keys.ignore("tensor_data_layout");  // Early files name the only layout there is.
  keys.ignore("vocab_size");          // The embedding's rows say it.

  ModelConfig& config = settings.config;
  config.architecture = architecture.name;
  config.activation = architecture.activation;
  config.hidden_size = keys.size("embedding_length", bounds::kHidden);
  const int blocks = keys.size("block_count", bounds::kLayers);
  settings.unused_layers = keys.integer("nextn_predict_layers", {0, blocks - 1.0}).value_or(0);
  config.layers = blocks - settings.unused_layers;
  config.context_length = keys.size("context_length", bounds::kPositions);
  config.heads = keys.size("attention.head_count", bounds::kHeads);
  config.head_dim = keys.integer("attention.key_length", bounds::kHeadDim)
                        .value_or(config.hidden_size / config.heads);
  keys.allow_only("attention.value_length", config.head_dim);
  config.norm_epsilon = static_cast<float>(
      keys.required(architecture.gguf_epsilon_key, &KeyReader::number, bounds::kEpsilon));

  const bool only_experts =
      !architecture.transformers_experts.empty() && architecture.family != Family::gemma4;
  const auto ffn_sizes =
      keys.per_layer("feed_forward_length", bounds::kFfn, blocks,
                     only_experts ? std::optional(config.hidden_size) : std::nullopt);
  const auto kv_heads =
      keys.per_layer("attention.head_count_kv", bounds::kHeads, blocks, config.heads);
  config.ffn_size = ffn_sizes.front();
  config.kv_heads = kv_heads.front();
  for (int i = 0; i < config.layers; ++i) {
    config.shapes.push_back({ffn_sizes[i], kv_heads[i], config.head_dim});
  }
  read_gguf_experts(keys, architecture, config);
  read_gguf_windows(keys, architecture, config);
  read_gguf_family(keys, architecture.family, settings);
  read_gguf_encoder(metadata, keys, architecture.family, config);
  if (architecture.rotary) read_gguf_rope(keys, config);
  keys.refuse_the_rest();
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

std::vector<TokenId> read_suppressed_tokens(const GgufMetadata& metadata) {
  std::vector<TokenId> tokens;
  const auto* ids = metadata.integers("tokenizer.ggml.suppress_tokens");
  for (size_t index = 0; ids != nullptr && index < ids->size(); ++index) {
    const int64_t id = (*ids)[index];
    if (id >= 0 && id < bounds::kVocab.most) tokens.push_back(static_cast<TokenId>(id));
  }
  return tokens;
}

// Forks of llama.cpp keep such keys under a prefix of their own.
void refuse_rotated_weights(const GgufMetadata& metadata) {
  for (const auto& [key, value] : metadata.values()) {
    const bool is_off =
        value == GgufMetadata::Value(false) || value == GgufMetadata::Value(int64_t{0});
    if (is_off || !names_weight_rotation(key)) continue;
    fail(
        "{}: '{}' marks rotated weights, which are not supported. Use a file of the model without "
        "it.",
        metadata.file_name(), printable(key));
  }
}

}  // namespace

ModelSettings settings_from_gguf(const GgufMetadata& metadata, int64_t vocab_size) {
  ModelSettings settings;
  settings.file_name = metadata.file_name();
  refuse_rotated_weights(metadata);
  read_config(metadata, architecture_of(metadata), settings);
  if (!bounds::kVocab.hold(static_cast<double>(vocab_size))) {
    fail(
        "{}: the tensor 'token_embd.weight' is missing, or its rows are not {}. Convert the "
        "model again.",
        settings.file_name, bounds::kVocab.text());
  }
  settings.config.vocab_size = static_cast<int>(vocab_size);
  settings.generation = read_gguf_sampling(metadata);
  settings.generation.end_tokens = gguf_end_tokens(metadata);
  settings.generation.suppressed_tokens = read_suppressed_tokens(metadata);
  finish(settings);
  return settings;
}

}  // namespace tandem
