#pragma once

#include <span>
#include <vector>

namespace tandem {

// What a step is expected to yield, and how long it is expected to take.
struct Yield {
  double tokens = 0;
  double seconds = 0;

  // Whether adding `more` makes for more tokens a second.
  [[nodiscard]] bool gains_by(const Yield& more) const {
    return more.tokens * seconds > tokens * more.seconds;
  }
  Yield& operator+=(const Yield& more) {
    tokens += more.tokens;
    seconds += more.seconds;
    return *this;
  }
};

// One stream's guesses.
struct Offer {
  std::vector<double> chances;  // Of each one being right, if all before it are.
  double row_seconds = 0;       // What checking one adds to the step.
};

// How many of each stream's guesses to check, up to `most_rows` in all: the likeliest first, for as
// long as each makes the step faster. They are added to `yield`.
std::vector<int> choose_draft_tokens(std::span<const Offer> offers, int most_rows, Yield& yield);

}  // namespace tandem
