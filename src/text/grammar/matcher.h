#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "text/grammar/constraint.h"
#include "text/grammar/cursor.h"

namespace tandem::grammar {

// Tracks one answer's progress through its constraint. What it allows depends only on the tokens so
// far.
class Matcher {
 public:
  // The `end_tokens` are allowed exactly where the output may end.
  Matcher(std::shared_ptr<const Constraint> constraint, std::vector<TokenId> end_tokens);

  [[nodiscard]] bool allows(TokenId id) { return count_allowed({&id, 1}) == 1; }
  // Returns how many of the tokens are allowed in a row, from the first.
  [[nodiscard]] int count_allowed(std::span<const TokenId> tokens);
  // Copies the logits of the tokens that it allows.
  void copy_allowed(std::span<const float> logits, std::span<float> out);

  void accept(TokenId id);  // The token must be allowed.
  // Whether no further text can follow.
  [[nodiscard]] bool finished() const;

  // Returns the text that has to come next, as the longest tokens. The model may tokenize it
  // differently.
  [[nodiscard]] std::vector<TokenId> forced_tokens(int most);

 private:
  using State = Recognizer::State;
  struct Place {
    Cursor cursor;
    int64_t reasoning_tokens = 0;
    size_t cutoff_left = 0;  // Bytes still to write of the text that cuts reasoning off.
  };

  [[nodiscard]] std::string_view text(TokenId id) const;
  [[nodiscard]] std::optional<TokenId> longest_token(std::string_view bytes) const;
  [[nodiscard]] std::optional<TokenId> cutoff_token(const Place& place) const;
  [[nodiscard]] Place after(Place place, TokenId id);
  [[nodiscard]] Place within_budget(Place place);
  const std::vector<uint64_t>& mask();
  void drop_duplicates(std::vector<uint64_t>& allowed);

  std::shared_ptr<const Constraint> constraint_;
  std::vector<TokenId> end_tokens_;
  Recognizer recognizer_;
  Place place_;
  std::map<State, std::vector<uint64_t>> masks_;  // A bit for each token of the trie.
};

}  // namespace tandem::grammar
