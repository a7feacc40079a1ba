#pragma once

#include <span>
#include <vector>

namespace tandem {

// Holds a step's expected tokens and its expected duration.
struct Yield {
  double tokens = 0;
  double seconds = 0;

  // Returns true if adding `more` raises the tokens per second.
  [[nodiscard]] bool gains_by(const Yield& more) const {
    return more.tokens * seconds > tokens * more.seconds;
  }
  Yield& operator+=(const Yield& more) {
    tokens += more.tokens;
    seconds += more.seconds;
    return *this;
  }
};

// Describes one decoding sequence's draft tokens.
struct Offer {
  std::vector<double> chances;  // Each token's chance of acceptance if all before it are accepted.
  double row_seconds = 0;       // The time that verifying one token adds to the step.
};

// Returns how many of each sequence's draft tokens to verify, up to `most_rows` in all. It takes
// the likeliest first, for as long as each raises the tokens per second, and adds them to `yield`.
std::vector<int> choose_draft_tokens(std::span<const Offer> offers, int most_rows, Yield& yield);

}  // namespace tandem
