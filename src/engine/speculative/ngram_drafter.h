#pragma once

#include <deque>

#include "engine/kv_cache/sequence_state.h"
#include "engine/speculative/draft_tokens.h"

namespace tandem {

// The `ngram` drafter predicts that a text continues as it did where its ending last occurred. It
// searches the text itself, and earlier replies with the same root, that is, the same cache salt.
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
  std::deque<Reply> replies_;  // Oldest first. A place is an index into all tokens ever remembered.
  uint64_t next_place_ = 0;
};

}  // namespace tandem
