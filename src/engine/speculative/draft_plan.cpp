#include "engine/speculative/draft_plan.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace tandem {

std::vector<Verified> choose_draft_tokens(std::span<const Offer> offers, int most_rows,
                                          Yield& yield, Surcharge surcharge) {
  struct Row {
    Yield yield;
    size_t stream;
    std::optional<size_t> branch;
  };
  std::vector<Row> rows;
  for (size_t stream = 0; stream < offers.size(); ++stream) {
    const Offer& offer = offers[stream];
    std::vector<double> reached{1};
    for (const double chance : offer.chances) {
      reached.push_back(reached.back() * chance);
      rows.push_back({{reached.back(), offer.row_seconds}, stream, std::nullopt});
    }
    for (size_t index = 0; index < offer.branches.size(); ++index) {
      const auto [depth, chance] = offer.branches[index];
      rows.push_back({{reached[depth] * chance, offer.branch_seconds}, stream, index});
    }
  }
  // No row is worth more than the one that it follows, so it is enough to count a chain's.
  std::ranges::sort(rows, std::greater(), [](const Row& row) {
    return std::pair(row.yield.tokens / row.yield.seconds, !row.branch);
  });
  std::vector<Verified> chosen(offers.size());
  for (Row& row : rows) {
    if (surcharge.after_rows-- <= 0) row.yield.seconds += surcharge.seconds;
    if (most_rows-- == 0 || !yield.gains_by(row.yield)) break;
    yield += row.yield;
    if (row.branch) {
      chosen[row.stream].branches.push_back(*row.branch);
    } else {
      ++chosen[row.stream].count;
    }
  }
  return chosen;
}

}  // namespace tandem
