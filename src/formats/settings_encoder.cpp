// What config.json and sentence-transformers' files say of a model that gives vectors or scores.

#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/settings_json.h"

namespace tandem::config_json {
namespace {

struct PoolingName {
  Pooling mode;
  std::string_view name;
  std::string_view old_key;
};

// In the order in which the old keys join their vectors.
constexpr PoolingName kPoolings[]{
    {Pooling::first, "cls", "pooling_mode_cls_token"},
    {Pooling::max, "max", "pooling_mode_max_tokens"},
    {Pooling::mean, "mean", "pooling_mode_mean_tokens"},
    {Pooling::mean_by_root, "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    {Pooling::weighted_mean, "weightedmean", "pooling_mode_weightedmean_tokens"},
    {Pooling::last, "lasttoken", "pooling_mode_lasttoken"},
};

// A file that is not there reads as one without keys.
JsonValue read_optional(const OtherFiles& files, std::string_view name) {
  std::optional<JsonValue> file = files ? files(name) : std::nullopt;
  return file ? *file : JsonValue::parse("{}", std::string(name));
}

// Of a Python class, whose package has moved over the years.
std::string class_name(const JsonValue& path) {
  const std::string text = path.string().value_or("");
  return text.substr(text.rfind('.') + 1);
}

void read_pooling(const JsonValue& json, EncoderConfig& encoder) {
  encoder.pooling.clear();
  const JsonValue modes = json["pooling_mode"];
  for (const JsonValue& mode : modes.is_array() ? modes.items() : std::vector{modes}) {
    if (!mode.is_set()) continue;
    const auto* found = find_by_name<PoolingName>(kPoolings, *mode.string());
    if (found == nullptr) mode.expect(names_of<PoolingName>(kPoolings));
    encoder.pooling.push_back(found->mode);
  }
  for (const PoolingName& pooling : kPoolings) {
    if (!modes.is_set() && json[pooling.old_key].boolean().value_or(pooling.mode == Pooling::mean))
      encoder.pooling.push_back(pooling.mode);
  }
  if (encoder.pooling.empty() || encoder.pooling.size() > std::size(kPoolings))
    modes.expect("one or a few ways to pool");
  const auto has_text = [](const auto& prompt) { return !prompt.second.empty(); };
  if (json["include_prompt"].boolean() == false && std::ranges::any_of(encoder.prompts, has_text))
    json["include_prompt"].refuse("Use a model that pools its prompt too.");
}

void read_stages(const JsonValue& stages, const OtherFiles& files, EncoderConfig& encoder) {
  for (const JsonValue& stage : stages.items()) {
    const std::string kind = class_name(stage["type"]);
    const std::string folder = stage["path"].string().value_or("");
    if (kind == "Transformer") {
      if (!folder.empty()) stage["path"].refuse("Save the model again, which moves it to the top.");
    } else if (kind == "Pooling" && encoder.pooling_is_assumed) {
      const bool is_plain = folder.find_first_of("/.") == std::string::npos && !folder.empty();
      const auto file = is_plain ? files(folder + "/config.json") : std::nullopt;
      if (!file) stage["path"].expect("a folder beside it that holds config.json");
      read_pooling(*file, encoder);
      encoder.pooling_is_assumed = false;
    } else if (kind == "Normalize" && !encoder.pooling_is_assumed) {
      encoder.normalized = true;
    } else {
      stage["type"].refuse("Use a model whose stages are Transformer, Pooling and Normalize.");
    }
  }
}

void read_prompts(const JsonValue& json, EncoderConfig& encoder) {
  for (const auto& [name, prompt] : json["prompts"].members())
    encoder.prompts[name] = prompt.string().value_or("");
  const JsonValue name = json["default_prompt_name"];
  encoder.default_prompt = name.string().value_or("");
  if (name.is_set() && !encoder.prompts.contains(encoder.default_prompt))
    name.expect("one of its prompts");
}

void read_head(const JsonValue& json, const JsonValue& own, EncoderConfig& encoder) {
  for (const JsonValue& head : json["architectures"].items()) {
    const std::string name = head.string().value_or("");
    encoder.ranks |= name.ends_with("ForSequenceClassification");
    if (!encoder.ranks && !name.ends_with("Model") && !name.ends_with("LM") &&
        !name.ends_with("ForPreTraining")) {
      head.refuse("Use a model that embeds or ranks texts.");
    }
  }
  if (!encoder.ranks) return;
  if (json["num_labels"].integer().value_or(std::ssize(json["id2label"].members())) != 1)
    json["id2label"].refuse("A reranker has one label; this model classifies texts.");
  const JsonValue activation =
      first_set(first_set(own["activation_fn"], json["sentence_transformers"]["activation_fn"]),
                json["sbert_ce_default_activation_function"]);
  encoder.sigmoid = !activation.is_set() || class_name(activation) == "Sigmoid";
  if (!encoder.sigmoid && class_name(activation) != "Identity")
    activation.refuse("Use Sigmoid or Identity.");
  encoder.pooling = {Pooling::first};
}

// The keys of the files that came with code of their own.
void read_nomic(const JsonValue& json, ModelConfig& config) {
  constexpr std::pair<std::string_view, std::string_view> kNeutral[]{
      {"activation_function", R"("swiglu")"},
      {"causal", "false"},
      {"moe_every_n_layers", "0"},
      {"parallel_block", "false"},
      {"prenorm", "false"},
      {"rotary_emb_fraction", "1"},
      {"rotary_emb_interleaved", "false"},
      {"rotary_emb_scale_base", "null"},
      {"use_rms_norm", "false"}};
  for (const auto& [key, neutral] : kNeutral) {
    if (!json[key].is_unset_or(neutral)) json[key].refuse("Use nomic-embed-text-v1 or v1.5.");
  }
  config.rope_base =
      number_in(json["rotary_emb_base"], bounds::kRopeBase).value_or(config.rope_base);
  config.norm_epsilon = static_cast<float>(
      number_in(json["layer_norm_epsilon"], bounds::kEpsilon).value_or(config.norm_epsilon));
  // Past the length that it was trained on, its own code stretches the angles by the text's length.
  const auto trained = integer_in(json["max_trained_positions"], bounds::kPositions);
  config.context_length = std::min(config.context_length, trained.value_or(config.context_length));
}

void read_bert(const JsonValue& json, const ModelType& type, ModelConfig& config,
               EncoderConfig& encoder) {
  for (const auto& [key, neutral] :
       {std::pair{"position_embedding_type", R"("absolute")"}, {"is_decoder", "false"}}) {
    if (!json[key].is_unset_or(neutral)) json[key].refuse("Use a model without it.");
  }
  encoder.token_types = integer_in(json["type_vocab_size"], bounds::kTokenTypes).value_or(2);
  if (type.name == "nomic_bert") read_nomic(json, config);
  if (!type.name.ends_with("roberta")) return;
  encoder.skipped_positions =
      integer_in(json["pad_token_id"], {0, config.context_length - 3.0}).value_or(1) + 1;
  config.context_length -= encoder.skipped_positions;
  if (config.context_length < 1) json["max_position_embeddings"].expect("larger");
}

}  // namespace

void read_encoder(const JsonValue& json, const ModelType& type, const OtherFiles& files,
                  ModelSettings& settings) {
  ModelConfig& config = settings.config;
  EncoderConfig& encoder = config.encoder.emplace();
  settings.tied.reset();
  const JsonValue own = read_optional(files, "config_sentence_transformers.json");
  read_prompts(own, encoder);
  read_head(json, own, encoder);
  if (find_architecture(type.architecture)->family == Family::bert) {
    read_bert(json, type, config, encoder);
  } else if (encoder.ranks) {
    json["architectures"].refuse("Use a reranker that is built on BERT or XLM-RoBERTa.");
  }

  encoder.pooling_is_assumed = !encoder.ranks;
  if (const auto stages = files ? files(kModulesFile) : std::nullopt)
    read_stages(*stages, files, encoder);
  const JsonValue input = read_optional(files, "sentence_bert_config.json");
  encoder.lower_case = input["do_lower_case"].boolean().value_or(false);
  const JsonValue length = first_set(
      input["max_seq_length"], read_optional(files, "tokenizer_config.json")["model_max_length"]);
  // Tokenizers that have no limit write 1e30.
  encoder.usual_length =
      static_cast<int>(std::clamp<double>(length.number().value_or(0), 0, config.context_length));
}

}  // namespace tandem::config_json
