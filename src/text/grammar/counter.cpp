#include "text/grammar/counter.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace tandem::grammar {

Counter::Counter(Range range, const Automaton& automaton, Budget& budget) : range_(range) {
  std::vector<bool> row;
  row.reserve(automaton.states.size());
  size_t edges = 0;
  for (const Automaton::State& state : automaton.states) {
    row.push_back(state.accepts);
    edges += state.edges.size();
  }
  std::unordered_map<std::vector<bool>, size_t> seen;
  while (std::cmp_less_equal(ends_in_.size(), range.most)) {
    const auto [earlier, is_new] = seen.try_emplace(row, ends_in_.size());
    if (!is_new) {
      cycle_start_ = earlier->second;
      return;
    }
    budget.spend(8 + row.size() / 4 + edges / 32);
    const std::vector<bool>& last = ends_in_.emplace_back(row);
    for (size_t state = 0; state < row.size(); ++state) {
      // With no lower bound, ending earlier is just as good, and the rows then repeat much sooner.
      row[state] = (range.fewest == 0 && last[state]) ||
                   std::ranges::any_of(automaton.states[state].edges,
                                       [&](const Automaton::Edge& edge) { return last[edge.to]; });
    }
  }
}

bool Counter::can_end(int state, int count) const {
  if (count > range_.most) return false;
  const size_t rows = ends_in_.size();
  const size_t first = std::max(range_.fewest - count, 0);
  const size_t last = std::min<size_t>(range_.most - count, first + rows);
  for (size_t steps = first; steps <= last; ++steps) {
    const size_t row =
        steps < rows ? steps : cycle_start_ + (steps - cycle_start_) % (rows - cycle_start_);
    if (ends_in_[row][state]) return true;
  }
  return false;
}

}  // namespace tandem::grammar
