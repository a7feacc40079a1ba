#include "text/grammar/token_trie.h"

#include <algorithm>

#include "text/detokenizer.h"

namespace tandem::grammar {

TokenTrie::TokenTrie(const Tokenizer& tokenizer) {
  const Detokenizer detokenizer(tokenizer);
  for (TokenId id = 0; id < static_cast<TokenId>(tokenizer.size()); ++id) {
    std::string bytes = tokenizer.token_bytes(id);
    if (detokenizer.skips(id)) {
      specials_.push_back({id, std::move(bytes)});
    } else if (!bytes.empty()) {
      texts_ += bytes;
      sorted_.push_back(id);
      longest_ = std::max(longest_, bytes.size());
    }
    starts_.push_back(texts_.size());
  }
  std::ranges::sort(sorted_, {}, [&](TokenId id) { return std::pair(text(id), id); });

  std::vector<size_t> path;  // The steps of the previous token.
  const auto leave = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) steps_[path.back()].after = steps_.size();
  };
  std::string_view before;
  for (uint32_t index = 0; index < sorted_.size(); ++index) {
    const std::string_view bytes = text(sorted_[index]);
    leave(std::ranges::mismatch(bytes, before).in1 - bytes.begin());
    for (uint32_t depth = path.size(); depth < bytes.size(); ++depth) {
      path.push_back(steps_.size());
      steps_.push_back({0, index, depth, static_cast<uint8_t>(bytes[depth])});
    }
    before = bytes;
  }
  leave(0);
  steps_.push_back({0, static_cast<uint32_t>(sorted_.size()), 0, 0});
}

std::string_view TokenTrie::text(TokenId id) const {
  if (id < 0 || static_cast<size_t>(id) >= size()) return {};
  return std::string_view(texts_).substr(starts_[id], starts_[id + 1] - starts_[id]);
}

std::optional<TokenId> TokenTrie::longest_prefix(std::string_view bytes) const {
  std::optional<TokenId> found;
  size_t at = 0;
  size_t end = steps_.size() - 1;
  for (const unsigned char byte : bytes) {
    while (at < end && steps_[at].byte != byte) at = steps_[at].after;
    if (at == end) break;
    // If two tokens have the same text, the later is a real token and the earlier is a byte
    // fallback.
    if (const auto tokens = tokens_at(at); !tokens.empty()) found = tokens.back();
    end = steps_[at++].after;
  }
  return found;
}

}  // namespace tandem::grammar
