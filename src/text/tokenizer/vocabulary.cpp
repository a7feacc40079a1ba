#include "text/tokenizer/vocabulary.h"

#include <bit>

#include "base/error.h"

namespace tandem {

TokenId checked_token_id(int64_t id) {
  if (id < 0 || id >= kMaxTokens) fail("token id {} is outside 0 to {}", id, kMaxTokens - 1);
  return static_cast<TokenId>(id);
}

Vocabulary::Vocabulary(size_t capacity) {
  if (capacity > kMaxTokens) fail("it has {} tokens, and the limit is {}", capacity, kMaxTokens);
  entries_.reserve(capacity);
  slots_.assign(std::bit_ceil(2 * capacity + 1), -1);
}

void Vocabulary::add(TokenId id, std::string_view text) {
  if (static_cast<size_t>(id) >= size()) entries_.resize(id + 1);
  if (entries_[id].size != 0) fail("two tokens have the id {}", id);
  if (texts_.size() + text.size() > UINT32_MAX) fail("its tokens hold more than 4 GiB of text");
  entries_[id] = {static_cast<uint32_t>(texts_.size()), static_cast<uint32_t>(text.size())};
  texts_ += text;
  slots_[slot_of(text)] = id;
}

void Vocabulary::mark_control(TokenId id) {
  if (static_cast<size_t>(id) < size()) entries_[id].control = true;
}

std::string_view Vocabulary::text(TokenId id) const {
  if (static_cast<size_t>(id) >= size()) return {};
  return {texts_.data() + entries_[id].offset, entries_[id].size};
}

std::optional<TokenId> Vocabulary::find(std::string_view text) const {
  const TokenId id = slots_[slot_of(text)];
  return id < 0 ? std::nullopt : std::optional(id);
}

std::optional<TokenId> Vocabulary::find_ordinary(std::string_view text) const {
  const auto id = find(text);
  return id && !is_control(*id) ? id : std::nullopt;
}

size_t Vocabulary::slot_of(std::string_view text) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = std::hash<std::string_view>{}(text)&mask;
  while (slots_[slot] >= 0 && this->text(slots_[slot]) != text) slot = (slot + 1) & mask;
  return slot;
}

}  // namespace tandem
