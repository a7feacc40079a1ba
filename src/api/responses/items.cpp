#include "api/responses/items.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "api/random_id.h"
#include "json/writer.h"

namespace tandem::api::responses {
namespace {

constexpr size_t kMostIdBytes = 128;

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

Field as_item(const Field& given) {
  using jinja::Value;
  const std::string_view type = given.is_string() ? "text" : item_type(given);
  if (type != "text" && type != "output_text" && !type.starts_with("input_")) return given;
  jinja::Dict message;
  message.set(Value::text("role"), Value::text(type == "output_text" ? "assistant" : "user"));
  message.set(Value::text("content"),
              given.is_string() ? given.value() : Value(std::vector{given.value()}));
  return {Value(std::move(message)), given.path()};
}

}  // namespace tandem::api::responses
