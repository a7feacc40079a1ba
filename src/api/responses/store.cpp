// This file has the Store's functions for responses.

#include "api/responses/store.h"

#include <algorithm>
#include <charconv>
#include <ctime>

#include "api/responses/items.h"
#include "engine/generator.h"

namespace tandem::api::responses {

using history::kResponsePrefix;

Field parse_stored(std::string_view json) {
  return {jinja::parse_variables(json, "The history"), "history"};
}

void not_found(std::string_view what, std::string_view id) {
  throw NotFound(fmt::format("There is no {} '{}'. It may have expired, or been deleted, not "
                             "stored, or stored with another API key.",
                             what, printable(id)),
                 "", "not_found");
}

std::string with_members(std::string_view object, std::string_view members) {
  jinja::Dict merged;
  for (const Field& part : {parse_stored(object), parse_stored(members)}) {
    for (const auto& [key, value] : part.value().dict().entries()) merged.set(key, value);
  }
  return JsonWriter().value(jinja::Value(std::move(merged))).take();
}

std::string list_page(std::vector<history::Item> items, const Page& page) {
  size_t limit = page.limit.empty() ? 20 : 0;
  const char* const end = page.limit.data() + page.limit.size();
  if (std::from_chars(page.limit.data(), end, limit).ptr != end || limit < 1 || limit > 100) {
    throw FieldError("'limit' must be a number from 1 to 100.", "limit");
  }
  if (!page.order.empty() && page.order != "asc" && page.order != "desc") {
    throw FieldError("'order' must be asc or desc.", "order");
  }
  if (page.order != "asc") std::ranges::reverse(items);
  // The search starts at the end, so that paging advances even if a client gave two items one id.
  const auto last = std::ranges::find(items.rbegin(), items.rend(), page.after, &history::Item::id);
  if (!page.after.empty() && last == items.rend()) not_found("item", page.after);
  const auto rest = std::span(last.base(), items.end());
  const auto shown = rest.first(std::min(limit, rest.size()));
  JsonWriter json;
  json.begin_object().key("object").string("list").key("data").begin_list();
  for (const history::Item& item : shown) json.raw(item.json);
  json.end_list().key("first_id").string(shown.empty() ? "" : shown.front().id);
  json.key("last_id").string(shown.empty() ? "" : shown.back().id);
  return json.key("has_more").boolean(shown.size() < rest.size()).end_object().take();
}

history::Key Store::key(std::string_view id) const { return {owner_, std::string(id)}; }

history::Key Store::events_key(const std::string& id) const { return key(id + ":events"); }

void Store::check_available() const { static_cast<void>(history_->read(key("-"))); }

std::optional<history::Document> Store::find(const std::string& id, std::string_view prefix) const {
  return id.starts_with(prefix) && is_id(id) ? history_->read(key(id)) : std::nullopt;
}

history::Document Store::find_response(const std::string& id) const {
  std::optional<history::Document> document = find(id, kResponsePrefix);
  if (!document) not_found("response", id);
  if (document->lease == 0 || document->lease >= std::time(nullptr)) return std::move(*document);
  return {with_members(document->json,
                       R"({"status":"failed","error":{"code":"server_error","message":)"
                       R"("The server stopped before the response was complete. Ask again."}})")};
}

Field Store::referenced_item(const Field& reference) const {
  const std::string_view id = *Fields(reference)["id"].required().string();
  const std::string digits(id.substr(id.find('_') + 1, kResponseDigits));
  if (const auto document = find(std::string(kResponsePrefix) + digits, kResponsePrefix)) {
    for (const Field& item : Fields(parse_stored(document->json))["output"].items()) {
      if (Fields(item)["id"].string() == id) return item;
    }
  }
  not_found("output item", id);
}

std::string Store::response(const std::string& id) const { return find_response(id).json; }

std::string Store::delete_response(const std::string& id) const {
  static_cast<void>(find_response(id));
  history_->remove(events_key(id));
  history_->remove(key(id));
  chains_->remove(key(id));
  return fmt::format(R"({{"id":"{}","object":"response","deleted":true}})", id);
}

std::string Store::cancel_response(const std::string& id) const {
  const history::Document document = find_response(id);
  if (Fields(parse_stored(document.json))["background"].boolean() != true) {
    fail<RequestError>("Only a background response can be cancelled. To end another, hang up.");
  }
  if (document.lease == 0) return document.json;
  const history::Change change{key(id),
                               history::Change::Needs::lease,
                               {{with_members(document.json, R"({"status":"cancelled"})")}},
                               {}};
  return write({&change, 1}) ? change.document->json : response(id);
}

std::string Store::input_items(const std::string& id, const Page& page) const {
  static_cast<void>(find_response(id));
  return list_page(history_->items(key(id)), page);
}

std::string Store::events(const std::string& id) const {
  const bool runs = find_response(id).lease != 0;
  if (auto document = history_->read(events_key(id))) return std::move(document->json);
  if (runs)
    throw BusyError("Another server is writing this response. Ask again when it is complete.", 2);
  fail<RequestError>(
      "Only a background response that was streamed to its end can be streamed again.");
}

}  // namespace tandem::api::responses
