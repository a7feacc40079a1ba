#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace tandem::grammar {

// A vocabulary's texts as a flattened trie, in which a search can skip all the tokens that share a
// prefix.
class TokenTrie {
 public:
  // A trie node, in depth-first order. The tokens that end here run from its `first_token` to the
  // next step's.
  struct Step {
    uint32_t after;  // The next step that is not below this one.
    uint32_t first_token;
    uint32_t depth;  // How many bytes come before this one.
    uint8_t byte;
  };
  struct Special {
    TokenId id;
    std::string text;
  };

  explicit TokenTrie(const Tokenizer& tokenizer);

  // Returns an empty text for a token that the detokenizer leaves out.
  [[nodiscard]] std::string_view text(TokenId id) const;
  [[nodiscard]] size_t size() const { return starts_.size() - 1; }
  [[nodiscard]] size_t longest() const { return longest_; }
  [[nodiscard]] const std::vector<Special>& specials() const { return specials_; }

  // The last step is a sentinel, which only ends the previous step's tokens.
  [[nodiscard]] std::span<const Step> steps() const { return steps_; }
  [[nodiscard]] std::span<const TokenId> tokens_at(size_t step) const {
    return {sorted_.data() + steps_[step].first_token,
            sorted_.data() + steps_[step + 1].first_token};
  }
  // The longest token that `bytes` start with.
  [[nodiscard]] std::optional<TokenId> longest_prefix(std::string_view bytes) const;

 private:
  std::string texts_;
  std::vector<uint32_t> starts_{0};
  std::vector<TokenId> sorted_;
  std::vector<Step> steps_;
  std::vector<Special> specials_;
  size_t longest_ = 0;
};

}  // namespace tandem::grammar
