#include "api/anthropic/request.h"

#include "api/anthropic/turns.h"
#include "api/chat_stream.h"
#include "api/limits.h"
#include "api/warnings.h"

namespace tandem::api::anthropic {
namespace {

// Whether there is any.
bool write_tools(const Field& tools, JsonWriter& json) {
  bool has_any = false;
  for (const Field& field : tools.items(limits::kTools)) {
    Fields tool(field.required());
    if (const auto type = tool["type"].string(); type && type != "custom") {
      warn_rarely(fmt::format("skipping the hosted tool '{}'", printable(*type, 48)));
      continue;
    }
    if (!std::exchange(has_any, true)) json.key("tools").begin_list();
    json.begin_object().key("type").string("function").key("function").begin_object();
    json.key("name").string(*tool["name"].required().string());
    json.key("description").string(tool["description"].string().value_or(""));
    json.key("parameters").value(tool["input_schema"].required().value());
    json.key("strict").boolean(tool["strict"].boolean().value_or(false)).end_object().end_object();
  }
  if (has_any) json.end_list();
  return has_any;
}

void write_tool_choice(const Field& field, bool has_tools, JsonWriter& json) {
  if (!field.is_set()) return;
  Fields choice(field);
  const auto type = choice["type"].required().one_of({"auto", "any", "tool", "none"});
  if (!has_tools && (type == "auto" || type == "none")) return;
  json.key("tool_choice");
  if (type == "tool") {
    json.begin_object().key("type").string("function").key("function").begin_object();
    json.key("name").string(*choice["name"].required().string()).end_object().end_object();
  } else {
    json.string(type == "any" ? "required" : *type);
  }
  if (choice["disable_parallel_tool_use"].boolean() == true)
    json.key("parallel_tool_calls").boolean(false);
}

// Unlike in other dialects, thinking is off unless it is asked for.
void write_output_settings(Fields& request, JsonWriter& json) {
  Fields thinking(request["thinking"]);
  Fields config(request["output_config"]);
  const bool thinks =
      thinking["type"].one_of({"enabled", "adaptive", "disabled"}).value_or("disabled") !=
      "disabled";
  json.key("thinking").begin_object().key("type").string(thinks ? "enabled" : "disabled");
  if (const auto budget = thinking["budget_tokens"].integer(0))
    json.key("budget_tokens").integer(*budget);
  json.end_object();
  const auto effort = config["effort"].one_of({"low", "medium", "high", "xhigh", "max"});
  if (thinks && effort) json.key("reasoning_effort").string(*effort);

  const Field older = request["output_format"];
  if (const Field field = config["format"].is_set() ? config["format"] : older; field.is_set()) {
    Fields format(field);
    json.key("response_format").begin_object().key("type");
    json.string(*format["type"].required().one_of({"json_schema"}))
        .key("json_schema")
        .begin_object();
    json.key("name").string("output").key("schema").value(format["schema"].required().value());
    json.end_object().end_object();
  }
  config.warn_of_unread();
}

// All that shapes the prompt.
void write_prompt(Fields& request, JsonWriter& json) {
  write_turns(request, json);
  write_tool_choice(request["tool_choice"], write_tools(request["tools"], json), json);
  write_output_settings(request, json);
}

}  // namespace

MessageRequest read_message_request(std::string_view body) {
  jinja::JsonReader reader = Fields::body_reader();
  Fields request = Fields::parse(body, reader);
  JsonWriter json;
  begin_chat_body(request, json);
  // The first event has to say how long the prompt is.
  json.key("stream_options").raw(R"({"include_usage":true,"continuous_usage_stats":true})");
  json.key("max_tokens").integer(*request["max_tokens"].required().integer(1));
  if (const Field stops = request["stop_sequences"]; !stops.items().empty())
    json.key("stop").value(stops.value());
  write_prompt(request, json);
  const bool stream = request["stream"].boolean().value_or(false);
  request.warn_of_unread({"metadata", "service_tier", "cache_control", "inference_geo"});
  return {json.end_object().take(), stream};
}

std::string read_count_request(std::string_view body) {
  jinja::JsonReader reader = Fields::body_reader();
  Fields request = Fields::parse(body, reader);
  JsonWriter json;
  json.begin_object();
  for (const char* name : {"model", "chat_template_kwargs"})
    json.key(name).value(request[name].value());
  write_prompt(request, json);
  return json.end_object().take();
}

std::string count_reply(std::string_view tokenized) {
  const std::optional<jinja::Value> reply = jinja::JsonReader("The worker's reply").read(tokenized);
  const Field count = Fields({reply.value_or(jinja::Value()), "The worker's reply"})["count"];
  if (!count.is_set()) throw RelayedError(502, "This model's worker cannot count a chat's tokens.");
  return fmt::format(R"({{"input_tokens":{}}})", *count.integer(0));
}

}  // namespace tandem::api::anthropic
