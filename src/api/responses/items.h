#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/field.h"
#include "api/json_writer.h"
#include "history/history.h"

// OpenAI's Responses and Conversations. A fault in a request is a RequestError.
namespace tandem::api::responses {

// Whether it could be one of ours, and so is safe as a key.
bool is_id(std::string_view text);

// An item as it is kept and listed: with a type and an id, and a message's content as parts.
history::Item stored_item(const Field& item);

std::string_view item_type(const Field& item);

// What a chat calls a tool in a namespace.
std::string flat_name(std::string_view space, std::string_view name);

// Writes items as a chat's messages.
class TurnWriter {
 public:
  explicit TurnWriter(JsonWriter& json) : json_(json) {}

  void add_system(std::string_view text);
  // An image is refused only if the item `is_new`.
  void add(const Field& item, bool is_new);
  void finish();

 private:
  struct Call {
    std::string id;
    std::string name;
    std::string arguments;
  };

  void add_call(Fields& item, bool is_custom);
  JsonWriter& begin_turn(std::string_view role, std::string_view text);

  JsonWriter& json_;
  // The assistant's turn so far, which several items make up.
  std::string reasoning_;
  std::optional<std::string> text_;
  std::vector<Call> calls_;
};

}  // namespace tandem::api::responses
