#include "engine/speculative/draft_plan.h"

#include <algorithm>

namespace tandem {

std::vector<int> choose_draft_tokens(std::span<const Offer> offers, int most_rows, Yield& yield) {
  struct Row {
    Yield yield;
    size_t stream;
  };
  std::vector<Row> rows;
  for (size_t stream = 0; stream < offers.size(); ++stream) {
    double reached = 1;
    for (const double chance : offers[stream].chances) {
      reached *= chance;
      rows.push_back({{reached, offers[stream].row_seconds}, stream});
    }
  }
  // Each of a stream's rows is no likelier than the one before, so it is enough to count them.
  std::ranges::sort(rows, std::greater(),
                    [](const Row& row) { return row.yield.tokens / row.yield.seconds; });
  std::vector<int> counts(offers.size());
  for (const Row& row : rows) {
    if (most_rows-- == 0 || !yield.gains_by(row.yield)) break;
    yield += row.yield;
    ++counts[row.stream];
  }
  return counts;
}

}  // namespace tandem
