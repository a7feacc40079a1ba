#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/field.h"
#include "api/responses/chain_cache.h"
#include "history/history.h"

namespace tandem::api::responses {

// An output item's id has its response's digits, so that a reference to it needs no index.
inline constexpr size_t kResponseDigits = 48;

void check_metadata(const Field& metadata);

// A page of a list, as a query asks for it.
struct Page {
  std::string limit;
  std::string order;
  std::string after;
};

// One owner's responses and conversations. Every call may wait for the database. Those that return
// a string give the body of their route, and throw NotFound.
class Store {
 public:
  // This bounds the responses in a chain, and the items in a conversation.
  static constexpr size_t kMostTurns = 10'000;
  static constexpr size_t kMostNewItems = 20;

  // `history` and `chains` must outlive this.
  Store(history::History& history, ChainCache& chains, std::string owner)
      : history_(&history), chains_(&chains), owner_(std::move(owner)) {}

  [[nodiscard]] const std::string& owner() const { return owner_; }
  void check_available() const;
  [[nodiscard]] history::Key key(std::string_view id) const;
  [[nodiscard]] bool write(std::span<const history::Change> changes) const {
    return history_->write(changes);
  }

  // Returns the items before a request's own, from its previous response or its conversation, if it
  // has either.
  [[nodiscard]] std::vector<Field> context(const std::string& previous,
                                           const std::string& conversation) const;
  [[nodiscard]] Field referenced_item(const Field& reference) const;

  [[nodiscard]] std::string response(const std::string& id) const;
  [[nodiscard]] std::string delete_response(const std::string& id) const;
  [[nodiscard]] std::string cancel_response(const std::string& id) const;
  [[nodiscard]] std::string input_items(const std::string& id, const Page& page) const;
  // Returns the events of a background stream that has ended. They are stored as a separate
  // document.
  [[nodiscard]] std::string events(const std::string& id) const;
  [[nodiscard]] history::Key events_key(const std::string& id) const;

  [[nodiscard]] std::string create_conversation(std::string_view body) const;
  [[nodiscard]] std::string conversation(const std::string& id) const;
  [[nodiscard]] std::string update_conversation(const std::string& id, std::string_view body) const;
  [[nodiscard]] std::string delete_conversation(const std::string& id) const;
  [[nodiscard]] std::string add_items(const std::string& id, std::string_view body) const;
  [[nodiscard]] std::string items(const std::string& id, const Page& page) const;
  [[nodiscard]] std::string item(const std::string& id, const std::string& item) const;
  [[nodiscard]] std::string delete_item(const std::string& id, const std::string& item) const;

 private:
  [[nodiscard]] std::optional<history::Document> find(const std::string& id,
                                                      std::string_view prefix) const;
  [[nodiscard]] history::Document find_response(const std::string& id) const;
  [[nodiscard]] std::vector<history::Item> conversation_items(const std::string& id) const;
  [[nodiscard]] std::shared_ptr<const ChainTurn> read_turn(const std::string& id) const;
  // Returns the response `last` and all that it continues, the oldest first.
  [[nodiscard]] std::vector<std::shared_ptr<const ChainTurn>> chain(const std::string& last) const;

  history::History* history_;
  ChainCache* chains_;
  std::string owner_;
};

// Store's source files share these helpers.
Field parse_stored(std::string_view json);
[[noreturn]] void not_found(std::string_view what, std::string_view id);
std::string list_page(std::vector<history::Item> items, const Page& page);
// Returns the object, with these members replacing its own.
std::string with_members(std::string_view object, std::string_view members);

}  // namespace tandem::api::responses
