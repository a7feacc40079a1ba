#pragma once

#include <climits>
#include <span>
#include <vector>

#include "engine/scheduler/step_cost.h"

namespace tandem {

inline constexpr int kStepRows = 512;
// Of a step without prompts. The rest are enough for every stream's own token.
inline constexpr int kDraftRows = kStepRows / 2;
// Each row of logits takes as much memory as hundreds of other rows.
inline constexpr int kScoredRows = 64;
// A step with prompts in it may take this many times as long as its streams alone would.
inline constexpr double kStreamStretch = 4;

struct PendingPrompt {
  int position;
  int tokens;
  bool scored;  // Every row wants logits, not only the last.
  // The shortest request that waits for this one's tokens is no more than this many from its end.
  int awaited = INT_MAX;
};

// How many tokens of each prompt join a step that already has `streams`, a row for each.
//
// The prompts, oldest first, share what time and rows are left. The oldest gets half, and at least
// one token. The rest goes to those that are closest to their end, or to that of a request which
// waits for them. Without streams, the step ends at a whole chunk of rows if those rules allow.
std::vector<int> share_step(const StepWork& streams, std::span<const PendingPrompt> prompts,
                            const StepCost& cost);

// The time that share_step() fills.
double step_budget(const StepWork& streams, const StepCost& cost);

}  // namespace tandem
