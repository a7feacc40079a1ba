#include "text/tokenizer/added_tokens.h"

#include <utf8proc.h>

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"

namespace tandem {
namespace {

// This bounds the work at each position, which keeps splitting linear.
constexpr size_t kMaxTokenBytes = 1024;

uint64_t edge(uint32_t node, char byte) {
  return uint64_t{node} * 256 + static_cast<unsigned char>(byte);
}

// Unicode's \w: letters, marks, digits, connectors, joiners and circled letters.
bool is_word_character(char32_t character) {
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(character));
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || character == 0x200C || character == 0x200D ||
         (character >= 0x24B6 && character <= 0x24E9);
}

bool touches_word(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && is_word_character(utf8::decode(text, utf8::previous(text, begin)))) ||
         (end < text.size() && is_word_character(utf8::decode(text, end)));
}

bool is_forged(const AddedToken& token, const MarkedText& text, size_t begin, size_t end,
               std::span<const TokenId> markers) {
  if (!token.special && !std::binary_search(markers.begin(), markers.end(), token.id)) return false;
  // A normalizer may have put a space before the token's own text, and that space may come from the
  // request.
  if (text.view().substr(begin, end - begin).ends_with(token.text)) begin = end - token.text.size();
  return text.origin(begin, end) == Origin::request;
}

}  // namespace

void AddedTokens::add(AddedToken token) {
  if (token.text.empty()) return;
  if (token.text.size() > kMaxTokenBytes || utf8::find_invalid(token.text) != std::string::npos) {
    fail("the added token {} is not UTF-8 of at most {} bytes", token.id, kMaxTokenBytes);
  }
  if (const AddedToken* old = find(token.id)) ids_.erase(old->text);
  ids_[token.text] = token.id;
  tokens_[token.id] = std::move(token);
}

void AddedTokens::index(const Normalizer& normalizer) {
  for (const auto& [id, token] : tokens_) {
    MarkedText pattern(token.text);
    if (token.normalized) pattern = normalizer.apply(std::move(pattern));
    if (pattern.empty()) continue;
    Trie& trie = tries_[static_cast<size_t>(token.normalized ? Stage::normalized : Stage::raw)];
    trie.first_bytes.set(static_cast<unsigned char>(pattern.view().front()));
    uint32_t node = 0;
    for (const char byte : pattern.view()) {
      const auto [entry, is_new] = trie.edges.try_emplace(edge(node, byte), trie.ends.size());
      if (is_new) trie.ends.push_back(-1);
      node = entry->second;
    }
    trie.ends[node] = id;
  }
}

const AddedToken* AddedTokens::find(TokenId id) const {
  const auto entry = tokens_.find(id);
  return entry == tokens_.end() ? nullptr : &entry->second;
}

const AddedToken* AddedTokens::find(std::string_view text) const {
  const auto entry = ids_.find(text);
  return entry == ids_.end() ? nullptr : find(entry->second);
}

AddedTokens::Piece AddedTokens::longest_match(const Trie& trie, const MarkedText& text,
                                              size_t begin, const Rules& rules) const {
  Piece match{std::nullopt, begin, begin + 1};
  if (!trie.first_bytes[static_cast<unsigned char>(text.view()[begin])]) return match;
  uint32_t node = 0;
  for (size_t end = begin + 1; end <= text.size(); ++end) {
    const auto next = trie.edges.find(edge(node, text.view()[end - 1]));
    if (next == trie.edges.end()) break;
    node = next->second;
    // A marker forged by the request is no match at all, so it cannot hide an overlapping token of
    // the template's.
    const TokenId id = trie.ends[node];
    if (id >= 0 && !is_forged(*find(id), text, begin, end, rules.markers)) match = {id, begin, end};
  }
  return match;
}

std::vector<AddedTokens::Piece> AddedTokens::split(const MarkedText& text, Stage stage,
                                                   const Rules& rules) const {
  const std::string_view bytes = text.view();
  const auto is_space = [&](size_t at) { return utf8::is_space(utf8::decode(bytes, at)); };
  std::vector<Piece> pieces;
  size_t done = 0;
  for (size_t at = 0; at < bytes.size();) {
    Piece match = longest_match(tries_[static_cast<size_t>(stage)], text, at, rules);
    at = match.end;
    if (!match.token) continue;
    const AddedToken& token = *find(*match.token);
    if (token.special && !rules.parse_special) continue;
    if (token.single_word && touches_word(bytes, match.begin, match.end)) continue;
    while (token.lstrip && match.begin > done && is_space(utf8::previous(bytes, match.begin))) {
      match.begin = utf8::previous(bytes, match.begin);
    }
    while (token.rstrip && match.end < bytes.size() && is_space(match.end)) {
      match.end = utf8::next(bytes, match.end);
    }
    if (match.begin > done) pieces.push_back({std::nullopt, done, match.begin});
    pieces.push_back(match);
    done = at = match.end;
  }
  if (done < bytes.size()) pieces.push_back({std::nullopt, done, bytes.size()});
  return pieces;
}

}  // namespace tandem
