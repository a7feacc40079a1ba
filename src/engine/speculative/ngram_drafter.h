#pragma once

#include <deque>

#include "engine/kv_cache/sequence_state.h"
#include "engine/speculative/draft_tokens.h"

namespace tandem {

// The `ngram` drafter. It guesses that a text goes on as it did where its ending last occurred: in
// itself, or in an earlier reply with the same root, which is to say to the same tenant.
class NgramDrafter {
 public:
  static constexpr size_t kRememberedTokens = size_t{1} << 17;

  void propose(const SequenceState& state, bool greedy, int most, DraftTokens& drafted) const;
  // The reply is the tokens from `start` on.
  void remember(const SequenceState& state, int start);

 private:
  struct Reply {
    Digest root;
    uint64_t first_place;
    std::vector<TokenId> tokens;
  };
  struct Match {
    int length = 0;
    std::span<const TokenId> rest;
  };

  [[nodiscard]] Match find_in_replies(const SequenceState& state) const;

  NgramIndex index_;
  std::deque<Reply> replies_;  // Oldest first. Places count their tokens, without end.
  uint64_t next_place_ = 0;
};

}  // namespace tandem
