#include "api/responses/settings.h"

namespace tandem::api::responses {
namespace {

using jinja::Value;

Value given_member(const Value& object, std::string_view key) {
  const Value* value = object.is(Value::Type::dict) ? object.dict().find(key) : nullptr;
  return value != nullptr ? *value : Value::none();
}

// Returns the object, with the members of `defaults` that it lacks.
Value completed(const Value& object, std::string_view defaults) {
  jinja::Dict whole;
  const Value usual = jinja::parse_variables(defaults, "Defaults");
  for (const Value& source : {usual, object}) {
    if (!source.is(Value::Type::dict)) continue;
    for (const auto& [key, value] : source.dict().entries()) {
      if (!value.is(Value::Type::none) || whole.find(key) == nullptr) whole.set(key, value);
    }
  }
  return Value(std::move(whole));
}

bool has_type(const Value& object, std::string_view type) {
  return equal(given_member(object, "type"), Value::text(type));
}

Value repeated_tools(const Field& list) {
  std::vector<Value> tools;
  for (const Field& field : list.items()) {
    const Value& tool = field.value();
    tools.push_back(
        has_type(tool, "function")
            ? completed(tool, R"({"description": null, "parameters": null, "strict": false})")
            : tool);
  }
  return Value(std::move(tools));
}

Value repeated_text(const Value& text) {
  const Value format = given_member(text, "format");
  jinja::Dict whole;
  whole.set(Value::text("format"),
            completed(format, has_type(format, "json_schema")
                                  ? R"({"name": "output", "description": null, "strict": true})"
                                  : R"({"type": "text"})"));
  if (const Value verbosity = given_member(text, "verbosity"); verbosity.truthy()) {
    whole.set(Value::text("verbosity"), verbosity);
  }
  return Value(std::move(whole));
}

}  // namespace

jinja::Dict repeated_settings(Fields& request) {
  // The value is static, since `request` keeps a view of each key.
  static const Value usual = jinja::parse_variables(
      R"({"instructions": null, "max_output_tokens": null, "max_tool_calls": null, "metadata": {},
          "parallel_tool_calls": true, "previous_response_id": null, "prompt_cache_key": null,
          "safety_identifier": null, "tool_choice": "auto", "user": null, "store": true,
          "background": false})",
      "Defaults");
  jinja::Dict settings;
  const auto repeat = [&](std::string_view key, Value value) {
    settings.set(Value::text(key), std::move(value));
  };
  for (const auto& [key, otherwise] : usual.dict().entries()) {
    const Field field = request[key.view()];
    settings.set(key, field.is_set() ? field.value() : otherwise);
  }
  for (const char* key : {"temperature", "top_p", "presence_penalty", "frequency_penalty"}) {
    if (request[key].is_set()) repeat(key, request[key].value());
  }
  if (const Value choice = request["tool_choice"].value(); has_type(choice, "allowed_tools")) {
    repeat("tool_choice", completed(choice, R"({"mode": "auto"})"));
  }
  const Field reasoning = request["reasoning"];
  repeat("reasoning", reasoning.is_set()
                          ? completed(reasoning.value(), R"({"effort": null, "summary": null})")
                          : Value::none());
  repeat("text", repeated_text(request["text"].value()));
  repeat("tools", repeated_tools(request["tools"]));
  repeat("top_logprobs", 0);
  repeat("truncation", Value::text("disabled"));
  repeat("service_tier", Value::text("default"));
  return settings;
}

}  // namespace tandem::api::responses
