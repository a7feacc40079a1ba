// This file finds the stored items that come before a request's own.

#include <algorithm>
#include <ranges>

#include "api/responses/store.h"
#include "engine/generator.h"
#include "json/writer.h"

namespace tandem::api::responses {
namespace {

constexpr size_t kMostContextBytes = size_t{64} << 20;

[[noreturn]] void refuse_previous(const std::string& message) {
  throw FieldError(message, "previous_response_id", "previous_response_not_found");
}

// Adds the items' size to `bytes`, which must stay within the limit.
void count_context(std::span<const history::Item> items, size_t& bytes) {
  for (const history::Item& item : items) bytes += item.json.size();
  if (bytes > kMostContextBytes) {
    fail<ContextError>("The history is over 64 MiB. Start anew, with a summary.");
  }
}

// Returns the items that a conversation held before a turn was added to it.
std::span<const history::Item> held_before(const ChainTurn& turn,
                                           std::span<const history::Item> all) {
  // Only our own ids are sure to be unique.
  auto end = std::ranges::find(all, turn.outputs.front().id, &history::Item::id);
  if (end == all.end()) {
    refuse_previous(fmt::format("The conversation '{}' has changed since the previous response.",
                                turn.conversation));
  }
  for (const history::Item& input : std::views::reverse(turn.inputs)) {
    if (end != all.begin() && std::prev(end)->id == input.id) --end;
  }
  return {all.begin(), end};
}

}  // namespace

std::shared_ptr<const ChainTurn> Store::read_turn(const std::string& id) const {
  const std::optional<history::Document> document = find(id, history::kResponsePrefix);
  if (!document) {
    refuse_previous(fmt::format(
        "Previous response with id '{}' not found. Send the whole conversation as 'input'.",
        printable(id)));
  }
  if (document->lease != 0) refuse_previous(fmt::format("The response '{}' is not complete.", id));
  Fields response(parse_stored(document->json));
  auto turn = std::make_shared<ChainTurn>();
  turn->previous = response["previous_response_id"].string().value_or("");
  turn->conversation = Fields(response["conversation"])["id"].string().value_or("");
  turn->inputs = history_->items(key(id));
  for (const Field& item : response["output"].items()) {
    turn->outputs.push_back({std::string(Fields(item)["id"].string().value_or("")),
                             JsonWriter().value(item.value()).take()});
  }
  chains_->add(key(id), turn);
  return turn;
}

std::vector<std::shared_ptr<const ChainTurn>> Store::chain(const std::string& last) const {
  std::vector<std::shared_ptr<const ChainTurn>> turns;
  std::vector<std::string> ids;
  size_t bytes = 0;
  for (std::string id = last; !id.empty(); id = turns.back()->previous) {
    if (turns.size() == kMostTurns) {
      fail<ContextError>("The chain has over {} responses. Start anew.", kMostTurns);
    }
    std::shared_ptr<const ChainTurn> turn = chains_->find(key(id));
    turns.push_back(turn ? std::move(turn) : read_turn(id));
    ids.push_back(id);
    count_context(turns.back()->inputs, bytes);
    count_context(turns.back()->outputs, bytes);
  }
  // A cached turn has been deleted, perhaps by another server. Reading the chain again finds which
  // one.
  if (!ids.empty() && !history_->has_all(owner_, ids)) {
    for (const std::string& id : ids) chains_->remove(key(id));
    return chain(last);
  }
  std::ranges::reverse(turns);
  return turns;
}

std::vector<Field> Store::context(const std::string& previous,
                                  const std::string& conversation) const {
  std::vector<Field> context;
  size_t bytes = 0;
  const auto append = [&](std::span<const history::Item> items) {
    count_context(items, bytes);
    for (const history::Item& item : items) context.push_back(parse_stored(item.json));
  };
  if (!conversation.empty()) append(conversation_items(conversation));
  for (const std::shared_ptr<const ChainTurn>& turn : chain(previous)) {
    if (!turn->conversation.empty() && !turn->outputs.empty()) {
      append(held_before(*turn, conversation_items(turn->conversation)));
    }
    append(turn->inputs);
    append(turn->outputs);
  }
  return context;
}

}  // namespace tandem::api::responses
