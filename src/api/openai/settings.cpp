#include "api/openai/settings.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "api/limits.h"

namespace tandem::api::openai {
namespace {

// The ranges are Sampling's. Checking one setting at a time tells which field is at fault.
std::optional<double> read_setting(const Field& field, double Sampling::* setting) {
  const std::optional<double> value = field.number();
  if (!value) return value;
  Sampling alone;
  alone.*setting = *value;
  try {
    alone.check();
  } catch (const RequestError& error) {
    throw FieldError(error.what(), field.path());
  }
  return value;
}

std::optional<int64_t> read_seed(const Field& field) {
  // Any 64 bits will do, signed or not.
  if (field.value().is(jinja::Value::Type::integer) && field.value().integer() > 0) {
    return static_cast<int64_t>(field.value().integer());
  }
  const auto seed = field.integer(std::numeric_limits<int64_t>::min(), Field::kUnbounded - 1);
  // Clients of vLLM and llama.cpp ask for a random seed so.
  return seed == -1 ? std::nullopt : seed;
}

std::map<TokenId, float> read_logit_bias(const Field& field) {
  const std::vector<Fields::Member> members = Fields(field).unread();
  if (members.size() > limits::kBiases) {
    field.reject(fmt::format("has {} entries, and the limit is {}. Send fewer.", members.size(),
                             limits::kBiases));
  }
  std::map<TokenId, float> biases;
  for (const auto& [key, member] : members) {
    TokenId id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size() || id < 0) {
      field.reject(fmt::format(R"(has the key "{}". Use token ids, as /tokenize gives them.)",
                               printable(key, 48)));
    }
    const double bias = *member.number();
    if (std::abs(bias) > 100) member.expect("from -100 to 100");
    biases[id] = static_cast<float>(bias);
  }
  return biases;
}

std::string_view read_short_string(const Field& field, size_t most_bytes) {
  const std::string_view text = field.string().value_or("");
  if (text.size() > most_bytes) {
    field.reject(
        fmt::format("has {} bytes, and the limit is {}. Shorten it.", text.size(), most_bytes));
  }
  return text;
}

std::vector<StopString> read_stop_strings(const Field& field) {
  if (field.is_set() && !field.is_string() && !field.is_list()) {
    field.expect("a string or a list of strings");
  }
  std::vector<StopString> stops;
  for (const Field& item :
       field.is_string() ? std::vector{field} : field.items(limits::kStopStrings)) {
    const std::string_view text = read_short_string(item, limits::kStopStringBytes);
    if (!text.empty()) stops.emplace_back(text);
  }
  return stops;
}

TextRules read_text_rules(Fields& body, const ServedModel& model) {
  TextRules rules;
  rules.decode.keep_special = !body["skip_special_tokens"].boolean().value_or(true);
  if (!body["ignore_eos"].boolean().value_or(false)) rules.end_tokens = end_tokens(model);
  for (const TokenId id : body["stop_token_ids"].token_ids(limits::kStopTokens)) {
    rules.end_tokens.push_back(id);
  }
  rules.stop_strings = read_stop_strings(body["stop"]);
  rules.keep_stop = body["include_stop_str_in_output"].boolean().value_or(false);
  rules.min_tokens = body["min_tokens"].integer(0).value_or(0);
  return rules;
}

std::optional<int64_t> read_max_tokens(Fields& body, const ServedModel& model,
                                       const LengthRule& length) {
  const bool only_prewarms = asks_to_prewarm(body);
  for (const std::optional<int64_t>& limit :
       {body["max_completion_tokens"].integer(length.lowest),
        body["max_tokens"].integer(length.lowest), model.default_max_tokens}) {
    if (limit && !only_prewarms) return limit;
  }
  return only_prewarms ? 0 : length.built_in;
}

}  // namespace

bool asks_to_prewarm(Fields& body) {
  return Fields(body["prompt_cache_options"])["prewarm"].boolean().value_or(false);
}

void check_model_name(std::string_view name, const ServedModel& model) {
  if (std::ranges::find(model.names, name) != model.names.end()) return;
  fail<UnknownModel>("The model '{}' does not exist here. Use '{}', or see /v1/models.",
                     printable(name), model.names.front());
}

std::string read_model_name(Fields& body, const ServedModel& model) {
  const std::string_view name = body["model"].string().value_or("");
  if (name.empty()) return model.names.front();
  check_model_name(name, model);
  return std::string(name);
}

Delivery read_delivery(Fields& body, const ServedModel& model) {
  Delivery delivery;
  delivery.model_name = read_model_name(body, model);
  delivery.stream = body["stream"].boolean().value_or(false);
  delivery.token_ids = body["return_token_ids"].boolean().value_or(false);
  const Field resume = body[Resumption::kField];
  if (resume.is_set() && !delivery.stream) resume.reject("needs a stream. Set 'stream' to true.");
  delivery.resumption = Resumption::read(resume);
  Fields options(body["stream_options"]);
  delivery.continuous_usage = options["continuous_usage_stats"].boolean().value_or(false);
  delivery.final_usage = options["include_usage"].boolean().value_or(false);
  options.report_unread({"include_obfuscation"});
  return delivery;
}

SamplingRequest read_sampling(Fields& body) {
  return {
      .temperature = read_setting(body["temperature"], &Sampling::temperature),
      .top_k = body["top_k"].integer(-1),
      .top_p = read_setting(body["top_p"], &Sampling::top_p),
      .min_p = read_setting(body["min_p"], &Sampling::min_p),
      .repetition_penalty = read_setting(body["repetition_penalty"], &Sampling::repetition_penalty),
      .presence_penalty = read_setting(body["presence_penalty"], &Sampling::presence_penalty),
      .frequency_penalty = read_setting(body["frequency_penalty"], &Sampling::frequency_penalty),
      .seed = read_seed(body["seed"])};
}

GenerationSpec read_generation_spec(Fields& body, const ServedModel& model,
                                    const LengthRule& length) {
  GenerationSpec spec;
  spec.choices = static_cast<int>(body["n"].integer(1, limits::kChoices).value_or(1));
  spec.sampling = read_sampling(body);
  spec.logit_bias = read_logit_bias(body["logit_bias"]);
  spec.max_tokens = read_max_tokens(body, model, length);
  spec.cache_salt = read_short_string(body["cache_salt"], limits::kSaltBytes);
  spec.text = read_text_rules(body, model);
  if (spec.max_tokens && spec.text.min_tokens > *spec.max_tokens) {
    body["min_tokens"].expect(fmt::format("at most max_tokens, which is {}", *spec.max_tokens));
  }
  return spec;
}

}  // namespace tandem::api::openai
