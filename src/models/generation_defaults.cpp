#include "models/generation_defaults.h"

#include <algorithm>

#include "models/builder/gguf_keys.h"
#include "models/builder/json_settings.h"
#include "text/end_tokens.h"
#include "text/tokenizer.h"

namespace tandem {
namespace {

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

GenerationDefaults read_gguf_sampling(const GgufMetadata& metadata) {
  GgufKeys keys(metadata, "general.sampling.");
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

GenerationDefaults tidied(GenerationDefaults defaults, int vocab_size) {
  const auto is_outside = [&](TokenId id) { return id < 0 || id >= vocab_size; };
  std::erase_if(defaults.suppressed_tokens, is_outside);
  std::vector<TokenId>& ends = defaults.end_tokens;
  std::erase_if(ends, is_outside);
  std::ranges::sort(ends);
  ends.erase(std::ranges::unique(ends).begin(), ends.end());
  return defaults;
}

}  // namespace

GenerationDefaults read_generation_defaults(const JsonValue& whole, const JsonValue& text,
                                            const std::optional<JsonValue>& generation_config,
                                            std::optional<TokenId> default_end, int vocab_size) {
  // Before generation_config.json existed, its keys stood in config.json.
  GenerationDefaults defaults = read_sampling(generation_config.value_or(text));
  std::vector<TokenId>& ends = defaults.end_tokens;
  add_end_tokens(text, ends);
  add_end_tokens(whole, ends);
  if (generation_config) add_end_tokens(*generation_config, ends);
  if (ends.empty() && text["eos_token_id"].absent() && default_end) ends.push_back(*default_end);
  return tidied(std::move(defaults), vocab_size);
}

GenerationDefaults read_generation_defaults(const GgufMetadata& metadata, int vocab_size) {
  GenerationDefaults defaults = read_gguf_sampling(metadata);
  defaults.end_tokens = gguf_end_tokens(metadata);
  defaults.suppressed_tokens = read_suppressed_tokens(metadata);
  return tidied(std::move(defaults), vocab_size);
}

std::vector<TokenId> GenerationDefaults::all_end_tokens(const Tokenizer& tokenizer) const {
  std::vector<TokenId> tokens = tokenizer.end_tokens();
  for (const TokenId id : end_tokens) {
    if (std::ranges::count(tokens, id) == 0) tokens.push_back(id);
  }
  return tokens;
}

}  // namespace tandem
