#pragma once

#include <string_view>
#include <vector>

#include "text/grammar/budget.h"
#include "text/grammar/char_set.h"

namespace tandem::grammar {

// The most states that a grammar, and so any automaton in it, may have.
inline constexpr size_t kMostStates = 200'000;

// A deterministic finite automaton over characters. It starts in its first state.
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
