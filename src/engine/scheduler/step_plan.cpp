#include "engine/scheduler/step_plan.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "tandem/kernel_pack.h"

namespace tandem {
namespace {

// When no sequence is decoding, a step need only be short enough to notice arrivals and
// disconnects, and long enough that reading the weights is a small part of it.
constexpr double kQuietSeconds = 0.5;
constexpr double kQuietFactor = 16;

// Guests only fill a step up to this many rows of prompts. A step of that size is already
// efficient, so more would just delay the key whose turn it is.
constexpr int kGuestStepRows = 128;

constexpr int kChunkRows = TANDEM_Q8_CHUNK_ROWS;

// Tracks the time and rows that one step's prompts may still take.
struct PrefillBudget {
  double seconds;
  int rows;
  int scored_rows;
};

double chunk_seconds(const PendingPrompt& prompt, int from, int tokens, const StepCost& cost) {
  const int last_row = tokens > 0 && from + tokens == prompt.tokens ? 1 : 0;
  StepWork work;
  work.add_prompt(prompt.position + from, tokens, prompt.scored ? tokens : last_row);
  return cost.seconds(work) - cost.seconds({});
}

// Returns how many tokens, after the first `from`, fit in the budget.
int fitting(const PendingPrompt& prompt, int from, const PrefillBudget& budget,
            const StepCost& cost) {
  int most = std::min(prompt.tokens - from, budget.rows);
  if (prompt.scored) most = std::min(most, budget.scored_rows);
  int fits = 0;
  while (fits < most) {
    const int middle = (fits + most + 1) / 2;
    if (chunk_seconds(prompt, from, middle, cost) <= budget.seconds) {
      fits = middle;
    } else {
      most = middle - 1;
    }
  }
  return fits;
}

// A last chunk of a few rows would cost far more than its share, so those rows wait for the next
// step.
void end_at_whole_chunk(std::span<const PendingPrompt> prompts, const StepCost& cost,
                        std::vector<int>& shares) {
  const int rows = std::reduce(shares.begin(), shares.end());
  const int surplus = rows < kChunkRows ? 0 : rows % kChunkRows;
  double younger_seconds = 0;
  for (size_t index = prompts.size(); index-- > 0;) {
    const PendingPrompt& prompt = prompts[index];
    const int rest = shares[index] - surplus;
    const auto loses = [&](int goal) { return rest < goal && goal <= shares[index]; };
    if (rest > 0 && !loses(prompt.tokens) && !loses(prompt.awaited) &&
        (index > 0 || chunk_seconds(prompt, 0, rest, cost) >= younger_seconds)) {
      shares[index] = rest;
      return;
    }
    younger_seconds += chunk_seconds(prompt, 0, shares[index], cost);
  }
}

}  // namespace

double step_budget(const StepWork& streams, const StepCost& cost) {
  if (streams.rows > 0) return kDecodeSlowdown * cost.seconds(streams);
  return std::max(kQuietSeconds, kQuietFactor * cost.seconds_to_read_all_weights());
}

std::vector<int> share_step(const StepWork& streams, std::span<const PendingPrompt> prompts,
                            const StepCost& cost) {
  std::vector<int> shares(prompts.size());
  if (prompts.empty()) return shares;
  PrefillBudget budget{step_budget(streams, cost) - cost.seconds(streams),
                       kStepRows - static_cast<int>(streams.rows), kScoredRows};
  if (streams.rows > 0) budget.rows = std::min(budget.rows, cost.trusted_rows());
  const int all_rows = budget.rows;
  const auto give = [&](size_t index, int tokens) {
    budget.seconds -= chunk_seconds(prompts[index], shares[index], tokens, cost);
    budget.rows -= tokens;
    if (prompts[index].scored) budget.scored_rows -= tokens;
    shares[index] += tokens;
  };

  // The oldest gets one token more than half, so that rounding favours it.
  const PrefillBudget half{budget.seconds / 2, budget.rows / 2, budget.scored_rows / 2};
  give(0, std::min(prompts[0].tokens, fitting(prompts[0], 0, half, cost) + 1));

  std::vector<std::pair<int, size_t>> claims;  // A token count to reach, and the prompt's index.
  for (size_t index = 0; index < prompts.size(); ++index) {
    const PendingPrompt& prompt = prompts[index];
    claims.emplace_back(prompt.tokens, index);
    if (prompt.awaited < prompt.tokens) claims.emplace_back(prompt.awaited, index);
  }
  std::ranges::sort(claims, {}, [&](const auto& claim) {
    return std::tuple(prompts[claim.second].is_guest, claim.first - shares[claim.second],
                      claim.second);
  });
  for (const auto& [goal, index] : claims) {
    const int fits = fitting(prompts[index], shares[index], budget, cost);
    const int guest_rows = kGuestStepRows - (all_rows - budget.rows);
    if (prompts[index].is_guest && goal - shares[index] > std::min(fits, guest_rows)) continue;
    give(index, std::clamp(goal - shares[index], 0, fits));
  }
  if (streams.rows == 0) end_at_whole_chunk(prompts, cost, shares);
  return shares;
}

}  // namespace tandem
