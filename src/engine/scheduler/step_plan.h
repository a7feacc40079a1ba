#pragma once

#include <climits>
#include <span>
#include <vector>

#include "engine/scheduler/step_cost.h"

namespace tandem {

inline constexpr int kStepRows = 512;
// Draft tokens may take this many rows of a decode-only step. The other rows are enough for one
// token of every decoding sequence.
inline constexpr int kDraftRows = kStepRows / 2;
// Each row of logits takes as much memory as hundreds of other rows.
inline constexpr int kScoredRows = 64;
// A step that includes prefill may take this many times as long as its decoding alone would.
inline constexpr double kDecodeSlowdown = 4;

struct PendingPrompt {
  int position;
  int tokens;
  bool scored;  // True if every row wants logits, not only the last.
  // How many of these tokens it takes to reach the end of the shortest request that waits for them.
  int awaited = INT_MAX;
  bool is_guest = false;  // It is another API key's turn, so this joins only if all of it fits.
};

// Returns how many tokens of each prompt join a step that already has `streams`: the decoding
// sequences, with one row each.
//
// The prompts, oldest first, share the time and rows that are left. The oldest gets half, and at
// least one token. The rest goes to the prompts that are closest to their end, or to the end of a
// request that waits for them, and then to guests. Without streams, the step ends at a whole chunk
// of rows if those rules allow.
std::vector<int> share_step(const StepWork& streams, std::span<const PendingPrompt> prompts,
                            const StepCost& cost);

// Returns the seconds that share_step() fills.
double step_budget(const StepWork& streams, const StepCost& cost);

}  // namespace tandem
