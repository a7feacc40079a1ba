// This file has the Store's functions for conversations.

#include <algorithm>
#include <ctime>

#include "api/random_id.h"
#include "api/responses/items.h"
#include "api/responses/store.h"
#include "api/responses/turns.h"
#include "base/utf8.h"

namespace tandem::api::responses {
namespace {

using history::Change;

constexpr std::string_view kConversationPrefix = "conv_";

Fields read_body(std::string_view body) {
  jinja::JsonReader reader = Fields::body_reader();
  return Fields::parse(body.empty() ? "{}" : body, reader);
}

std::string metadata_member(Fields& request) {
  const Field metadata = request["metadata"];
  check_metadata(metadata);
  return fmt::format(R"({{"metadata":{}}})",
                     metadata.is_set() ? JsonWriter().value(metadata.value()).take() : "{}");
}

std::vector<history::Item> read_items(const Field& list, const Store& store) {
  std::vector<Field> given;
  for (const Field& field : list.items(Store::kMostNewItems)) {
    const Field item = as_item(field);
    given.push_back(item_type(item) == "item_reference" ? store.referenced_item(item) : item);
  }
  // An item that cannot become a prompt would make the whole conversation unusable.
  ToolReader tools;
  jinja::JsonReader reader = Fields::body_reader();
  Messages unused;
  read_turns(given, tools, reader, unused);
  std::vector<history::Item> items;
  std::ranges::transform(given, std::back_inserter(items), stored_item);
  return items;
}

}  // namespace

void check_metadata(const Field& metadata) {
  const std::vector<Fields::Member> members = Fields(metadata).unread();
  const auto is_long = [](const Fields::Member& member) {
    return utf8::count(member.key) > 64 || utf8::count(*member.field.string()) > 512;
  };
  if (members.size() > 16 || std::ranges::any_of(members, is_long)) {
    metadata.reject("may have 16 keys of 64 characters, with values of 512. Shorten it.");
  }
}

std::string Store::conversation(const std::string& id) const {
  std::optional<history::Document> document = find(id, kConversationPrefix);
  if (!document) not_found("conversation", id);
  return std::move(document->json);
}

// Returns the items of a conversation that is about to grow.
std::vector<history::Item> Store::conversation_items(const std::string& id) const {
  static_cast<void>(conversation(id));
  std::vector<history::Item> items = history_->items(key(id));
  if (items.size() >= kMostTurns) {
    fail<RequestError>("The conversation has {} items, which is the limit. Start another.",
                       items.size());
  }
  return items;
}

std::string Store::create_conversation(std::string_view body) const {
  Fields request = read_body(body);
  const std::string id = std::string(kConversationPrefix) + random_id(kResponseDigits);
  const std::string json =
      with_members(fmt::format(R"({{"id":"{}","object":"conversation","created_at":{}}})", id,
                               std::time(nullptr)),
                   metadata_member(request));
  const Change change{
      key(id), Change::Needs::nothing, {{json}}, read_items(request["items"], *this)};
  request.report_unread();
  history_->write({&change, 1});
  return json;
}

std::string Store::update_conversation(const std::string& id, std::string_view body) const {
  Fields request = read_body(body);
  const std::string json = with_members(conversation(id), metadata_member(request));
  const Change change{key(id), Change::Needs::document, {{json}}, {}};
  request.report_unread();
  if (!write({&change, 1})) not_found("conversation", id);
  return json;
}

std::string Store::delete_conversation(const std::string& id) const {
  static_cast<void>(conversation(id));
  history_->remove(key(id));
  return fmt::format(R"({{"id":"{}","object":"conversation.deleted","deleted":true}})", id);
}

std::string Store::add_items(const std::string& id, std::string_view body) const {
  Fields request = read_body(body);
  static_cast<void>(conversation_items(id));
  const Change change{
      key(id), Change::Needs::document, {}, read_items(request["items"].required(), *this)};
  request.report_unread();
  if (!write({&change, 1})) not_found("conversation", id);
  return list_page(change.items, {"", "asc", ""});
}

std::string Store::items(const std::string& id, const Page& page) const {
  static_cast<void>(conversation(id));
  return list_page(history_->items(key(id)), page);
}

std::string Store::item(const std::string& id, const std::string& item) const {
  static_cast<void>(conversation(id));
  const std::vector<history::Item> items = history_->items(key(id));
  const auto found = std::ranges::find(items, item, &history::Item::id);
  if (found == items.end()) not_found("item", item);
  return found->json;
}

std::string Store::delete_item(const std::string& id, const std::string& item) const {
  std::string json = conversation(id);
  if (!is_id(item) || !history_->remove_item(key(id), item)) not_found("item", item);
  return json;
}

}  // namespace tandem::api::responses
