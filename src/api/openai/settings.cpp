#include "api/openai/settings.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "api/limits.h"
#include "engine/sampling/settings.h"

namespace tandem::api::openai {
namespace {

template <class Number, class Stored>
std::optional<Number> read_setting(const Field& field,
                                   const SamplingSetting<Number, Stored>& setting) {
  if constexpr (std::is_integral_v<Number>) {
    return field.integer(setting.lowest, setting.highest);
  } else {
    const std::optional<double> value = field.number();
    try {
      if (value) setting.check(*value);
    } catch (const RequestError& error) {
      throw FieldError(error.what(), field.path());
    }
    return value;
  }
}

std::optional<int64_t> read_seed(const Field& field) {
  // Any 64 bits will do, signed or not.
  if (field.value().is(jinja::Value::Type::integer) && field.value().integer() > 0) {
    return static_cast<int64_t>(field.value().integer());
  }
  const auto seed = field.integer(std::numeric_limits<int64_t>::min(), Field::kUnbounded - 1);
  // Clients of vLLM and llama.cpp ask for a random seed with -1.
  return seed == -1 ? std::nullopt : seed;
}

// llama.cpp takes pairs, in which false forbids the token.
std::map<TokenId, float> read_bias_pairs(const Field& field) {
  std::map<TokenId, float> biases;
  for (const Field& item : field.items(limits::kBiases)) {
    const std::vector<Field> pair = item.items(2);
    if (pair.size() != 2) item.expect("a token's id and its bias");
    const bool is_flag = pair[1].value().is(jinja::Value::Type::boolean);
    const double bias = is_flag && !pair[1].value().truthy() ? -100 : *pair[1].required().number();
    if (std::abs(bias) > 100) pair[1].expect("from -100 to 100");
    biases[static_cast<TokenId>(*pair[0].required().integer(0, INT32_MAX))] =
        static_cast<float>(bias);
  }
  return biases;
}

std::map<TokenId, float> read_logit_bias(const Field& field) {
  if (field.is_list()) return read_bias_pairs(field);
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

std::vector<std::string> read_stop_strings(const Field& field) {
  if (field.is_set() && !field.is_string() && !field.is_list()) {
    field.expect("a string or a list of strings");
  }
  std::vector<std::string> stops;
  for (const Field& item :
       field.is_string() ? std::vector{field} : field.items(limits::kStopStrings)) {
    const std::string_view text = read_short_string(item, limits::kStopStringBytes);
    if (!text.empty()) stops.emplace_back(text);
  }
  return stops;
}

}  // namespace

bool asks_to_prewarm(Fields& body) {
  return Fields(body["prompt_cache_options"])["prewarm"].boolean().value_or(false);
}

std::string read_model_name(Fields& body, const ServedModel& model) {
  return requested_name(body["model"].string().value_or(""), model);
}

Delivery read_delivery(Fields& body, const ServedModel& model) {
  Delivery delivery;
  delivery.model_name = read_model_name(body, model);
  delivery.stream = body["stream"].boolean().value_or(false);
  delivery.token_ids = body["return_token_ids"].boolean().value_or(false);
  delivery.reports_progress = body["return_progress"].boolean().value_or(false) && delivery.stream;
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
  SamplingRequest sampling;
  for_each_sampling_setting([&](const auto& setting) {
    const Field own = body[setting.name];
    // llama.cpp and Ollama have another name for one of them, under which 0 turns it off.
    const bool is_renamed =
        setting.name == "repetition_penalty" && body["repeat_penalty"].number().value_or(0) != 0;
    sampling.*setting.requested =
        read_setting(is_renamed ? either(own, body["repeat_penalty"]) : own, setting);
  });
  sampling.seed = read_seed(body["seed"]);
  return sampling;
}

GenerationOptions read_generation_options(Fields& body, const Field& stop) {
  GenerationOptions options;
  options.choices = static_cast<int>(body["n"].integer(1, limits::kChoices).value_or(1));
  options.sampling = read_sampling(body);
  options.logit_bias = read_logit_bias(body["logit_bias"]);
  options.min_tokens = body["min_tokens"].integer(0).value_or(0);
  options.stop_strings = read_stop_strings(stop);
  options.stop_field = stop.path();
  options.stop_tokens = body["stop_token_ids"].token_ids(limits::kStopTokens);
  options.ignore_eos = body["ignore_eos"].boolean().value_or(false);
  options.keep_stop = body["include_stop_str_in_output"].boolean().value_or(false);
  options.keep_special = !body["skip_special_tokens"].boolean().value_or(true);
  options.cache_salt = read_short_string(body["cache_salt"], limits::kSaltBytes);
  return options;
}

void read_max_tokens(const Field& field, int64_t lowest, GenerationOptions& options) {
  if (!field.is_set()) return;
  options.max_tokens = field.integer(lowest);
  options.max_tokens_field = field.path();
}

GenerationOptions read_completion_options(Fields& body, int64_t lowest_max_tokens) {
  GenerationOptions options = read_generation_options(body, body["stop"]);
  // llama.cpp's -1 and -2 mean no limit.
  if (const Field limit = body["n_predict"]; limit.integer(-2).value_or(0) < 0) {
    options.max_tokens = Field::kUnbounded;
  } else {
    read_max_tokens(limit, lowest_max_tokens, options);
  }
  for (const char* name : {"max_tokens", "max_completion_tokens"})
    read_max_tokens(body[name], lowest_max_tokens, options);
  if (asks_to_prewarm(body)) options.max_tokens = 0;
  return options;
}

}  // namespace tandem::api::openai
