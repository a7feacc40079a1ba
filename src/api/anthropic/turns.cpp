#include "api/anthropic/turns.h"

#include "api/chat.h"
#include "api/warnings.h"
#include "text/jinja/print.h"

namespace tandem::api::anthropic {
namespace {

using Texts = std::vector<std::string>;

std::vector<Field> blocks_in(const Field& content) {
  if (content.is_set() && !content.is_string() && !content.is_list()) {
    content.expect("a string or a list of blocks");
  }
  return content.is_string() ? std::vector{content} : content.items();
}

std::string_view type_of(const Field& block) {
  return block.is_string() ? "text" : *Fields(block.required())["type"].required().string();
}

void add_text(const Field& field, bool is_new, Texts& texts) {
  if (field.is_string()) {
    texts.emplace_back(*field.string());
    return;
  }
  Fields block(field);
  const std::string_view type = type_of(field);
  if (type == "text") {
    texts.emplace_back(*block["text"].required().string());
  } else if (type == "document" && Fields(block["source"])["type"].string() == "text") {
    texts.emplace_back(*Fields(block["source"])["data"].required().string());
  } else if (type == "search_result") {
    for (const Field& inner : block["content"].items()) add_text(inner, is_new, texts);
  } else {
    texts.push_back(omit_medium(field, printable(type, 40), is_new));
  }
}

Texts texts_in(const Field& content) {
  Texts texts;
  for (const Field& block : blocks_in(content)) add_text(block, false, texts);
  return texts;
}

JsonWriter& begin_turn(std::string_view role, const Texts& texts, JsonWriter& json) {
  json.begin_object().key("role").string(role).key("content").begin_list();
  for (const std::string& text : texts) {
    json.begin_object().key("type").string("text").key("text").string(text).end_object();
  }
  return json.end_list();
}

void write_user(const Field& content, bool is_new, JsonWriter& json) {
  Texts texts;
  bool has_results = false;
  for (const Field& field : blocks_in(content)) {
    if (type_of(field) != "tool_result") {
      add_text(field, is_new, texts);
      continue;
    }
    has_results = true;
    Fields block(field);
    Texts result = texts_in(block["content"]);
    if (block["is_error"].boolean() == true) result.insert(result.begin(), "Error:");
    begin_turn("tool", result, json).key("tool_call_id");
    json.string(*block["tool_use_id"].required().string()).end_object();
  }
  if (!texts.empty() || !has_results) begin_turn("user", texts, json).end_object();
}

// Whether it has calls.
bool write_assistant(const Field& content, JsonWriter& json) {
  Texts texts;
  std::string reasoning;
  std::vector<Field> calls;
  for (const Field& field : blocks_in(content)) {
    const std::string_view type = type_of(field);
    if (type == "tool_use") {
      calls.push_back(field);
    } else if (type == "thinking") {
      reasoning += *Fields(field)["thinking"].required().string();
    } else if (type == "redacted_thinking") {
      warn_rarely("another model's redacted thinking was left out of a conversation's history");
    } else {
      add_text(field, false, texts);
    }
  }
  begin_turn("assistant", texts, json);
  if (!reasoning.empty()) json.key("reasoning_content").string(reasoning);
  if (!calls.empty()) json.key("tool_calls").begin_list();
  for (const Field& field : calls) {
    Fields call(field);
    json.begin_object().key("id").string(*call["id"].required().string());
    json.key("type").string("function").key("function").begin_object();
    json.key("name").string(*call["name"].required().string()).key("arguments");
    json.string(jinja::to_json(call["input"].required().value(), {}).view())
        .end_object()
        .end_object();
  }
  if (!calls.empty()) json.end_list();
  json.end_object();
  return !calls.empty();
}

}  // namespace

void write_turns(Fields& request, JsonWriter& json) {
  const std::vector<Field> messages = request["messages"].required().items();
  if (messages.empty()) request["messages"].reject("is empty. Send at least one message.");
  const Field* newest_from_user = nullptr;
  for (const Field& message : messages) {
    if (Fields(message.required())["role"].string() == "user") newest_from_user = &message;
  }
  json.key("messages").begin_list();
  if (const Texts system = texts_in(request["system"]); !system.empty()) {
    begin_turn("system", system, json).end_object();
  }
  bool continues = false;
  for (const Field& field : messages) {
    Fields message(field);
    const auto role = message["role"].required().one_of({"user", "assistant", "system"});
    const Field content = message["content"].required();
    continues = role == "assistant" && !write_assistant(content, json);
    if (role == "user") write_user(content, &field == newest_from_user, json);
    if (role == "system") begin_turn("system", texts_in(content), json).end_object();
  }
  json.end_list();
  if (continues)
    json.key("continue_final_message").boolean(true).key("add_generation_prompt").boolean(false);
}

}  // namespace tandem::api::anthropic
