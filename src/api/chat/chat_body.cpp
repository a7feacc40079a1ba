#include "api/chat/chat_body.h"

#include <algorithm>
#include <array>

#include "api/notices.h"
#include "text/jinja/print.h"

namespace tandem::api {
namespace {

constexpr std::array kPromptFields{"model", "chat_template_kwargs", "thinking_token_budget",
                                   "enable_thinking", "add_special_tokens"};
constexpr std::array kAnswerFields{"temperature",
                                   "top_p",
                                   "top_k",
                                   "min_p",
                                   "seed",
                                   "repetition_penalty",
                                   "presence_penalty",
                                   "frequency_penalty",
                                   "logit_bias",
                                   "min_tokens",
                                   "ignore_eos",
                                   "stop_token_ids",
                                   "include_stop_str_in_output",
                                   "skip_special_tokens",
                                   "cache_salt",
                                   "structured_outputs",
                                   "guided_json",
                                   "json_schema",
                                   "guided_regex",
                                   "regex",
                                   "guided_choice"};

constexpr auto kBookkeeping = std::to_array<std::string_view>(
    {"id", "call_id", "tool_use_id", "cache_control", "caller", "signature", "fingerprint"});

jinja::Value readable(const jinja::Value& value, bool is_outermost) {
  using jinja::Value;
  if (value.is(Value::Type::list)) {
    std::vector<Value> items;
    for (const Value& item : value.items()) items.push_back(readable(item, false));
    return Value(std::move(items));
  }
  if (!value.is(Value::Type::dict)) return value;
  const auto is_of_type = [&](std::string_view type) {
    const Value* own = value.dict().find("type");
    return own != nullptr && own->is(Value::Type::string) && own->view() == type;
  };
  jinja::Dict kept;
  for (const auto& [key, member] : value.dict().entries()) {
    const std::string_view name = key.view();
    if (member.is(Value::Type::none) ||
        (is_outermost && std::ranges::count(kBookkeeping, name) > 0))
      continue;
    const bool is_opaque =
        name.starts_with("encrypted_") || (name == "data" && is_of_type("base64")) ||
        (name == "result" && is_of_type("image_generation_call")) ||
        (member.is(Value::Type::string) && member.view().starts_with("data:image/"));
    if (is_opaque) report_ignored("encrypted or binary content of an earlier turn");
    kept.set(key, is_opaque ? Value::text("[omitted]") : readable(member, false));
  }
  return Value(std::move(kept));
}

}  // namespace

void begin_chat_body(Fields& request, bool only_counts, JsonWriter& json) {
  const auto pass_on = [&](const char* name, bool is_wanted) {
    const Field field = request[name];
    if (is_wanted && field.is_set()) json.key(name).value(field.value());
  };
  json.begin_object();
  if (!only_counts) json.key("stream").boolean(true);
  for (const char* name : kPromptFields) pass_on(name, true);
  for (const char* name : kAnswerFields) pass_on(name, !only_counts);
  constexpr std::string_view kUseChat = "Send it to /v1/chat/completions.";
  if (request["n"].integer(1) > 1) request["n"].refuse(kUseChat);
  for (const char* name :
       {"logprobs", "top_logprobs", "return_token_ids", "continue_final_message"}) {
    if (request[name].value().truthy()) request[name].refuse(kUseChat);
  }
}

Field either(const Field& own, const Field& other) {
  if (own.is_set() && other.is_set() && !equal(own.value(), other.value())) {
    other.reject(fmt::format("cannot go with '{}'. Send one.", own.path()));
  }
  return own.is_set() || !other.is_set() ? own : other;
}

std::string readable_json(const jinja::Value& item) {
  return std::string(jinja::to_json(readable(item, true), {}).view());
}

}  // namespace tandem::api
