#include "api/responses/request.h"

#include <algorithm>
#include <ctime>

#include "api/chat_stream.h"
#include "api/responses/items.h"
#include "api/warnings.h"

namespace tandem::api::responses {
namespace {

using jinja::Value;

std::string repeated_settings(Fields& request, const Order& order) {
  constexpr std::pair<const char*, const char*> kDefaults[]{
      {"instructions", "null"},
      {"max_output_tokens", "null"},
      {"metadata", "{}"},
      {"parallel_tool_calls", "true"},
      {"previous_response_id", "null"},
      {"reasoning", "null"},
      {"temperature", "null"},
      {"text", R"({"format":{"type":"text"}})"},
      {"tool_choice", R"("auto")"},
      {"tools", "[]"},
      {"top_p", "null"},
      {"user", "null"}};
  JsonWriter json;
  json.begin_object();
  for (const auto& [name, otherwise] : kDefaults) {
    const Field field = request[name];
    field.is_set() ? json.key(name).value(field.value()) : json.key(name).raw(otherwise);
  }
  json.key("truncation").string("disabled");
  json.key("store").boolean(order.store).key("background").boolean(order.background);
  if (!order.conversation.empty()) {
    json.key("conversation").begin_object().key("id").string(order.conversation).end_object();
  }
  return json.end_object().take();
}

void refuse_unsupported(Fields& request) {
  if (request["prompt"].is_set()) request["prompt"].refuse("Send the text as 'instructions'.");
  constexpr std::string_view kUseChat = "Ask /v1/chat/completions for logprobs.";
  if (request["top_logprobs"].value().truthy()) request["top_logprobs"].refuse(kUseChat);
  for (const Field& included : request["include"].items()) {
    if (included.string() == "message.output_text.logprobs") included.refuse(kUseChat);
  }
  if (request["truncation"].one_of({"auto", "disabled"}) == "auto") {
    warn_rarely("'truncation' is ignored: a prompt that is too long is refused, and never cut");
  }
}

}  // namespace

Request::Request(std::string_view body) {
  jinja::JsonReader reader = Fields::body_reader();
  Fields request = Fields::parse(body, reader);
  order.id = "resp_" + random_id(kResponseDigits);
  order.created = std::time(nullptr);
  order.model = request["model"].string().value_or("");
  order.stream = request["stream"].boolean().value_or(false);
  order.store = request["store"].boolean().value_or(true);
  order.background = request["background"].boolean().value_or(false);
  if (order.background && !order.store) request["background"].reject("needs 'store' to be true.");
  previous_ = request["previous_response_id"].string().value_or("");
  if (const Field field = request["conversation"]; field.is_set()) {
    order.conversation = *(field.is_string() ? field : Fields(field)["id"].required()).string();
    if (!previous_.empty()) field.reject("cannot go with 'previous_response_id'. Send one.");
  }
  instructions_ = request["instructions"].string().value_or("");
  if (previous_.empty() && order.conversation.empty())
    static_cast<void>(request["input"].required());
  read_input(request["input"]);
  check_metadata(request["metadata"]);
  refuse_unsupported(request);

  begin_chat_body(request, chat_);
  chat_.key("stream_options").raw(R"({"include_usage":true})");
  order.tools = write_tools(request, chat_);
  write_output_settings(request);
  order.settings = repeated_settings(request, order);
  request.warn_of_unread({"max_tool_calls", "prompt_cache_key", "prompt_cache_options",
                          "prompt_cache_retention", "safety_identifier", "service_tier",
                          "stream_options", "client_metadata"});
}

void Request::read_input(const Field& input) {
  if (!input.is_string()) {
    if (input.is_set() && !input.is_list()) input.expect("a string or a list of items");
    input_ = input.items();
    return;
  }
  jinja::Dict message;
  message.set(Value::text("role"), Value::text("user"));
  message.set(Value::text("content"), input.value());
  input_.emplace_back(Value(std::move(message)), input.path());
}

void Request::write_output_settings(Fields& request) {
  if (const auto most = request["max_output_tokens"].integer(1)) {
    chat_.key("max_completion_tokens").integer(*most);
  }
  if (const Field stop = request["stop"]; stop.is_set()) chat_.key("stop").value(stop.value());
  Fields reasoning(request["reasoning"]);
  if (const auto effort = reasoning["effort"].string())
    chat_.key("reasoning_effort").string(*effort);
  if (const auto budget = reasoning["max_tokens"].integer(0)) {
    chat_.key("reasoning").begin_object().key("max_tokens").integer(*budget).end_object();
  }
  reasoning.warn_of_unread({"summary", "generate_summary"});

  Fields text(request["text"]);
  Fields format(text["format"]);
  text.warn_of_unread();
  const auto type = format["type"].one_of({"text", "json_object", "json_schema"});
  if (!type || type == "text") return;
  chat_.key("response_format").begin_object().key("type").string(*type);
  if (type == "json_schema") {
    chat_.key("json_schema")
        .begin_object()
        .key("name")
        .string(format["name"].string().value_or("output"));
    if (const auto strict = format["strict"].boolean()) chat_.key("strict").boolean(*strict);
    chat_.key("schema").value(format["schema"].required().value()).end_object();
  }
  chat_.end_object();
}

bool Request::uses_history() const {
  return order.store || !previous_.empty() || !order.conversation.empty() ||
         std::ranges::any_of(input_,
                             [](const Field& item) { return item_type(item) == "item_reference"; });
}

std::string Request::translate(const Store& store) {
  if (order.store) store.check_available();
  TurnWriter turns(chat_.key("messages").begin_list());
  if (!instructions_.empty()) turns.add_system(instructions_);
  for (const Field& item : store.context(previous_, order.conversation)) turns.add(item, false);

  const Field* newest_from_user = nullptr;
  for (Field& item : input_) {
    if (item_type(item) == "item_reference") item = store.referenced_item(item);
    if (Fields(item)["role"].string() == "user") newest_from_user = &item;
  }
  for (const Field& item : input_) {
    turns.add(item, &item == newest_from_user);
    if (order.store || !order.conversation.empty()) order.inputs.push_back(stored_item(item));
  }
  turns.finish();
  return chat_.end_list().end_object().take();
}

}  // namespace tandem::api::responses
