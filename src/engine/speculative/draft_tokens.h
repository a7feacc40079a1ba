#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "base/token.h"
#include "engine/speculative/draft_learner.h"
#include "engine/speculative/ngram_index.h"
#include "runtime/exec/batch.h"

namespace tandem {

// Another candidate for one place in a chain of draft tokens. Nothing follows it.
struct Branch {
  int depth;  // How many of the chain's tokens come before it.
  TokenId token;
  int kind;

  // These are set if the model verifies it. Its page table ends with a page of its own.
  std::vector<int32_t> pages = {};
  int row = -1;
  int output = -1;
};

// Holds one sequence's state for speculative decoding.
struct DraftTokens {
  // These last for one step.
  std::vector<TokenId> rows;  // The newest token, and then the chain of draft tokens.
  std::vector<int> kinds;     // Each draft token's kind, for Acceptance.
  int modelled = 0;           // How many of them the draft model has had its say on.
  int checked = 0;            // How many of them the model verifies.
  std::vector<Branch> branches;
  const Branch* accepted_branch = nullptr;
  // What the text alone suggested, whether or not it stayed in the chain.
  std::vector<TokenId> text_tokens;
  std::vector<int> text_kinds;

  NgramIndex index;
  size_t indexed = 0;  // How many of the sequence's tokens are in `index`.

  // The target's taps, side by side, at the last position that this sequence itself computed.
  std::vector<float> taps;
  int taps_position = -1;
  // From here on, this sequence has itself computed every position with the present draft.
  int first_own = -1;
  std::vector<float> draft_state;  // The draft model's hidden state between its passes.
  ServedText served;

  [[nodiscard]] int count() const { return static_cast<int>(kinds.size()); }
  [[nodiscard]] std::span<const TokenId> tokens() const { return std::span(rows).last(count()); }

  [[nodiscard]] bool has_taps_before(int position) const {
    return position > 0 && taps_position == position - 1;
  }

  [[nodiscard]] const Branch* verified_branch(int depth, TokenId token) const {
    const auto found = std::ranges::find_if(branches, [&](const Branch& branch) {
      return branch.row >= 0 && branch.depth == depth && branch.token == token;
    });
    return found == branches.end() ? nullptr : &*found;
  }

  void add(TokenId token, int kind) {
    rows.push_back(token);
    kinds.push_back(kind);
  }
  void keep(int drafted) {
    rows.resize(drafted + 1);
    kinds.resize(drafted);
    modelled = std::min(modelled, drafted);
    std::erase_if(branches, [&](const Branch& branch) { return branch.depth > drafted; });
  }
  void end_step() {
    keep(0);
    checked = 0;
    branches.clear();
    accepted_branch = nullptr;
    text_tokens.clear();
  }
  void keep_taps(std::span<const Rows> all, int row, int position) {
    taps.clear();
    for (const Rows& tap : all) taps.insert(taps.end(), tap[row].begin(), tap[row].end());
    taps_position = position;
  }
};

}  // namespace tandem
