#pragma once

#include <string_view>
#include <vector>

#include "base/error.h"
#include "text/grammar/char_set.h"

namespace tandem::grammar {

// Of a grammar, and so of any automaton in it.
inline constexpr size_t kMostStates = 200'000;

// A grammar would take too much memory or time to build.
class TooLarge : public RequestError {
 public:
  TooLarge()
      : RequestError("it is too large to enforce. Use simpler patterns or fewer alternatives.") {}
};

// The work that building a grammar may still take. A whole one is about half a second's.
class Budget {
 public:
  void spend(size_t steps) {
    spent_ += steps;
    if (spent_ > kMostSteps) throw TooLarge();
  }
  [[nodiscard]] size_t spent() const { return spent_; }
  [[nodiscard]] bool is_nearly_spent() const { return spent_ > kMostSteps / 10 * 9; }

  // Gives back what a failed attempt took since `spent()` was `before`.
  void refund(size_t before) {
    refunded_ += spent_ - before;
    spent_ = before;
  }
  [[nodiscard]] bool allows_attempt() const { return refunded_ < 4 * kMostSteps; }

 private:
  static constexpr size_t kMostSteps = 12'000'000;

  size_t spent_ = 0;
  size_t refunded_ = 0;
};

// Deterministic, over characters. It starts in its first state.
struct Automaton {
  struct Edge {
    int set;
    int to;
  };
  struct State {
    bool accepts = false;
    std::vector<Edge> edges;
  };

  std::vector<CharSet> sets;
  std::vector<State> states;

  [[nodiscard]] bool accepts(std::string_view text) const;
};

}  // namespace tandem::grammar
