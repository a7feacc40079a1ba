#pragma once

#include <span>
#include <vector>

#include "base/token.h"
#include "engine/speculative/ngram_index.h"
#include "runtime/exec/batch.h"

namespace tandem {

// Holds one sequence's state for speculative decoding.
struct DraftTokens {
  // These three last for one step.
  std::vector<TokenId> rows;  // The newest token, and then the draft tokens.
  std::vector<int> kinds;     // Each draft token's kind, for Acceptance.
  int checked = 0;            // How many draft tokens the model verifies.

  NgramIndex index;
  size_t indexed = 0;  // How many of the sequence's tokens are in `index`.

  // The target's taps, side by side, at the last position that this sequence itself computed.
  std::vector<float> taps;
  int taps_position = -1;
  std::vector<float> draft_state;  // The draft model's hidden state between its passes.

  [[nodiscard]] int count() const { return static_cast<int>(kinds.size()); }
  [[nodiscard]] std::span<const TokenId> tokens() const { return std::span(rows).last(count()); }

  void add(TokenId token, int kind) {
    rows.push_back(token);
    kinds.push_back(kind);
  }
  void keep(int drafted) {
    rows.resize(drafted + 1);
    kinds.resize(drafted);
  }
  void keep_taps(std::span<const Rows> all, int row, int position) {
    taps.clear();
    for (const Rows& tap : all) taps.insert(taps.end(), tap[row].begin(), tap[row].end());
    taps_position = position;
  }
};

}  // namespace tandem
