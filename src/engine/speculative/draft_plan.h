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

// Describes one decoding sequence's draft tokens. A token's chance is that of its acceptance if all
// before it are accepted.
struct Offer {
  struct Side {
    int depth;
    double chance;
  };

  std::vector<double> chances;  // The chain's.
  double row_seconds = 0;       // The time that verifying one token adds to the step.
  std::vector<Side> branches = {};
  double branch_seconds = 0;  // This is at least `row_seconds`.
};

// Says which of an offer's tokens the model verifies.
struct Verified {
  int count = 0;                 // The chain's first ones.
  std::vector<size_t> branches;  // The likeliest comes first.
};

// What each row costs on top of its offer's price, once the step has `after_rows` draft tokens.
struct Surcharge {
  int after_rows = 0;
  double seconds = 0;
};

// Chooses up to `most_rows` draft tokens in all. It takes the likeliest first, for as long as each
// raises the tokens per second, and adds them to `yield`. The offers' prices hold for the first
// few.
std::vector<Verified> choose_draft_tokens(std::span<const Offer> offers, int most_rows,
                                          Yield& yield, Surcharge surcharge = {});

}  // namespace tandem
