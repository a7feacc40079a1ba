#include "api/responses/items.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "api/chat.h"
#include "api/chat_stream.h"
#include "api/warnings.h"

namespace tandem::api::responses {
namespace {

constexpr size_t kMostIdBytes = 128;

std::string text_of(const Field& content, bool is_new) {
  if (content.is_string()) return std::string(*content.string());
  if (content.is_set() && !content.is_list()) content.expect("a string or a list of parts");
  std::string text;
  for (const Field& field : content.items()) {
    Fields part(field.required());
    const std::string_view type = *part["type"].required().string();
    if (!text.empty()) text += '\n';
    if (type.ends_with("text") || type == "refusal") {
      text += *part[type == "refusal" ? "refusal" : "text"].required().string();
    } else if (type.starts_with("input_")) {
      text += omit_medium(field, printable(type.substr(type.find('_') + 1), 40), is_new);
    } else {
      part["type"].expect(R"("input_text")");
    }
  }
  return text;
}

void write_parts(std::string_view text, bool from_assistant, JsonWriter& json) {
  json.begin_list().begin_object().key("type").string(from_assistant ? "output_text"
                                                                     : "input_text");
  json.key("text").string(text);
  if (from_assistant) json.key("annotations").raw("[]");
  json.end_object().end_list();
}

}  // namespace

bool is_id(std::string_view text) {
  return !text.empty() && text.size() <= kMostIdBytes &&
         std::ranges::all_of(
             text, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; });
}

std::string_view item_type(const Field& item) {
  Fields fields(item.required());
  return fields["type"].string().value_or(
      fields["role"].is_set() || !fields["id"].is_set() ? "message" : "item_reference");
}

history::Item stored_item(const Field& item) {
  const std::string_view type = item_type(item);
  Fields fields(item);
  std::string id(fields["id"].string().value_or(""));
  if (!is_id(id)) id = (type == "message" ? "msg_" : "item_") + random_id(48);
  JsonWriter json;
  json.begin_object().key("id").string(id).key("type").string(type);
  static_cast<void>(fields["type"]);
  json.key("status").string(fields["status"].string().value_or("completed"));
  for (const auto& [key, member] : fields.unread()) {
    json.key(key);
    if (type == "message" && key == "content" && member.is_string()) {
      write_parts(*member.string(), fields["role"].string() == "assistant", json);
    } else {
      json.value(member.value());
    }
  }
  return {std::move(id), json.end_object().take()};
}

std::string flat_name(std::string_view space, std::string_view name) {
  return fmt::format("{}{}{}", space, space.empty() || space.ends_with('_') ? "" : "__", name);
}

JsonWriter& TurnWriter::begin_turn(std::string_view role, std::string_view text) {
  return json_.begin_object().key("role").string(role).key("content").string(text);
}

void TurnWriter::add_system(std::string_view text) { begin_turn("system", text).end_object(); }

void TurnWriter::add(const Field& item, bool is_new) {
  const std::string_view type = item_type(item);
  Fields fields(item);
  if (type == "message") {
    const auto role =
        fields["role"].required().one_of({"user", "assistant", "system", "developer"});
    const std::string text = text_of(fields["content"].required(), is_new);
    if (role != "assistant" || text_) finish();
    if (role == "assistant") {
      text_ = text;
    } else {
      begin_turn(role == "user" ? "user" : "system", text).end_object();
    }
  } else if (type == "reasoning") {
    if (text_ || !calls_.empty()) finish();
    reasoning_ +=
        text_of(fields[fields["content"].value().truthy() ? "content" : "summary"], false);
  } else if (type == "function_call" || type == "custom_tool_call") {
    add_call(fields, type == "custom_tool_call");
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    finish();
    begin_turn("tool", text_of(fields["output"].required(), false)).key("tool_call_id");
    json_.string(*fields["call_id"].required().string()).end_object();
  } else if (type == "item_reference") {
    item.refuse("Send the item itself.");
  } else {
    warn_rarely(fmt::format("skipping an input item of the type '{}'", printable(type, 48)));
  }
}

void TurnWriter::add_call(Fields& item, bool is_custom) {
  const std::string_view given = *item[is_custom ? "input" : "arguments"].required().string();
  calls_.push_back(
      {std::string(*item["call_id"].required().string()),
       flat_name(item["namespace"].string().value_or(""), *item["name"].required().string()),
       is_custom ? fmt::format(R"({{"input": {}}})", JsonWriter().string(given).take())
                 : std::string(given)});
}

void TurnWriter::finish() {
  if (!text_ && calls_.empty() && reasoning_.empty()) return;
  begin_turn("assistant", std::exchange(text_, {}).value_or(""));
  if (!reasoning_.empty()) json_.key("reasoning_content").string(std::exchange(reasoning_, {}));
  if (!calls_.empty()) {
    json_.key("tool_calls").begin_list();
    for (const auto& [id, name, arguments] : std::exchange(calls_, {})) {
      json_.begin_object().key("id").string(id).key("type").string("function");
      json_.key("function").begin_object().key("name").string(name);
      json_.key("arguments").string(arguments).end_object().end_object();
    }
    json_.end_list();
  }
  json_.end_object();
}

}  // namespace tandem::api::responses
