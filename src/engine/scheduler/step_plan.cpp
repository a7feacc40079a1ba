#include "engine/scheduler/step_plan.h"

#include <algorithm>
#include <numeric>

#include "tandem/kernel_pack.h"

namespace tandem {
namespace {

// With no stream to hold up, a step is only short enough to notice arrivals and disconnects, and
// long enough that reading the weights is a small part of it.
constexpr double kQuietSeconds = 0.5;
constexpr double kQuietStretch = 16;

constexpr int kChunkRows = TANDEM_Q8_CHUNK_ROWS;

// What the prompts of one step may still take.
struct Room {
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

// How many tokens, after the first `from`, fit in the room.
int fitting(const PendingPrompt& prompt, int from, const Room& room, const StepCost& cost) {
  int most = std::min(prompt.tokens - from, room.rows);
  if (prompt.scored) most = std::min(most, room.scored_rows);
  int fits = 0;
  while (fits < most) {
    const int middle = (fits + most + 1) / 2;
    if (chunk_seconds(prompt, from, middle, cost) <= room.seconds) {
      fits = middle;
    } else {
      most = middle - 1;
    }
  }
  return fits;
}

// A last chunk of a few rows would cost far more than its share, so they wait for the next step.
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
  if (streams.rows > 0) return kStreamStretch * cost.seconds(streams);
  return std::max(kQuietSeconds, kQuietStretch * cost.seconds_to_read_all_weights());
}

std::vector<int> share_step(const StepWork& streams, std::span<const PendingPrompt> prompts,
                            const StepCost& cost) {
  std::vector<int> shares(prompts.size());
  if (prompts.empty()) return shares;
  Room room{step_budget(streams, cost) - cost.seconds(streams),
            kStepRows - static_cast<int>(streams.rows), kScoredRows};
  if (streams.rows > 0) room.rows = std::min(room.rows, cost.trusted_rows());
  const auto give = [&](size_t index, int tokens) {
    room.seconds -= chunk_seconds(prompts[index], shares[index], tokens, cost);
    room.rows -= tokens;
    if (prompts[index].scored) room.scored_rows -= tokens;
    shares[index] += tokens;
  };

  // One token past the half, so that rounding favours the oldest.
  const Room half{room.seconds / 2, room.rows / 2, room.scored_rows / 2};
  give(0, std::min(prompts[0].tokens, fitting(prompts[0], 0, half, cost) + 1));

  std::vector<std::pair<int, size_t>> claims;  // A count of tokens to reach, and whose.
  for (size_t index = 0; index < prompts.size(); ++index) {
    const PendingPrompt& prompt = prompts[index];
    claims.emplace_back(prompt.tokens, index);
    if (prompt.awaited < prompt.tokens) claims.emplace_back(prompt.awaited, index);
  }
  std::ranges::sort(claims, {}, [&](const auto& claim) {
    return std::pair(claim.first - shares[claim.second], claim.second);
  });
  for (const auto& [goal, index] : claims) {
    const int fits = fitting(prompts[index], shares[index], room, cost);
    give(index, std::clamp(goal - shares[index], 0, fits));
  }
  if (streams.rows == 0) end_at_whole_chunk(prompts, cost, shares);
  return shares;
}

}  // namespace tandem
