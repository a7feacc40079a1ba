#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/token.h"
#include "text/marked_text.h"
#include "text/tokenizer/normalizer.h"

namespace tandem {

struct AddedToken {
  TokenId id = 0;
  std::string text;
  bool special = false;
  bool normalized = false;   // It is matched in the normalised text, not the raw text.
  bool lstrip = false;       // It swallows the spaces before it.
  bool rstrip = false;       // It swallows the spaces after it.
  bool single_word = false;  // It does not match inside a word.
};

// The tokens that are matched whole, before a text is split into words.
class AddedTokens {
 public:
  enum class Stage : uint8_t { raw, normalized };
  struct Rules {
    bool parse_special;
    // The markers are sorted. Like special tokens, they do not match where a byte came from the
    // request.
    std::span<const TokenId> markers;
  };
  // A token, or the text between two.
  struct Piece {
    std::optional<TokenId> token;
    size_t begin;
    size_t end;
  };

  // Replaces any token with the same id.
  void add(AddedToken token);

  // Call once, after the last add and before the first split.
  void index(const Normalizer& normalizer);

  [[nodiscard]] const std::map<TokenId, AddedToken>& all() const { return tokens_; }
  [[nodiscard]] const AddedToken* find(TokenId id) const;
  [[nodiscard]] const AddedToken* find(std::string_view text) const;

  // The leftmost match wins, and the longest among those.
  [[nodiscard]] std::vector<Piece> split(const MarkedText& text, Stage stage,
                                         const Rules& rules) const;

 private:
  struct Trie {
    std::bitset<256> first_bytes;
    std::unordered_map<uint64_t, uint32_t> edges;  // From node * 256 + byte to a node.
    std::vector<TokenId> ends{-1};                 // For each node, the token that ends there.
  };
  [[nodiscard]] Piece longest_match(const Trie& trie, const MarkedText& text, size_t begin,
                                    const Rules& rules) const;

  std::map<TokenId, AddedToken> tokens_;
  std::map<std::string, TokenId, std::less<>> ids_;
  std::array<Trie, 2> tries_;  // There is one for each Stage.
};

}  // namespace tandem
