#pragma once

#include <cstdint>
#include <vector>

#include "text/grammar/automaton.h"

namespace tandem::grammar {

inline constexpr int kUnbounded = INT32_MAX;

// Inclusive bounds on a number of characters, items or properties.
struct Range {
  int fewest = 0;
  int most = kUnbounded;

  auto operator<=>(const Range&) const = default;
};

// Bounds the iterations of a loop in the grammar, at a cost that does not grow with the bounds.
class Counter {
 public:
  // Counts a loop that has one state, and may end after any step.
  explicit Counter(Range range) : range_(range), ends_in_{{true}} {}
  // Counts a loop that is an automaton, in which each character is a step.
  Counter(Range range, const Automaton& automaton, Budget& budget);

  [[nodiscard]] Range range() const { return range_; }
  // Whether the loop can end within the range, from that state and after that many steps.
  [[nodiscard]] bool can_end(int state, int count) const;
  [[nodiscard]] size_t bytes() const { return ends_in_.size() * (ends_in_[0].size() / 8 + 48); }

 private:
  Range range_;
  // Row n holds the states that can end in n steps. After the last row, rows repeat from
  // `cycle_start_`.
  std::vector<std::vector<bool>> ends_in_;
  size_t cycle_start_ = 0;
};

}  // namespace tandem::grammar
