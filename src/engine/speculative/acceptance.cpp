#include "engine/speculative/acceptance.h"

#include <algorithm>

namespace tandem {
namespace {

// A runner-up has at most half of the probability.
double most_probability(DraftSource source) { return source == DraftSource::runner_up ? 0.5 : 1; }

}  // namespace

Acceptance::Acceptance() {
  for (int kind = 0; kind < std::ssize(rates_); ++kind)
    rates_[kind] = Rate(prior(source_of(kind), kind / 2 % kSteps));
}

double Acceptance::prior(DraftSource source, int step) {
  constexpr std::array<double, kSteps> kByMatch{0.3, 0.45, 0.55, 0.65, 0.75, 0.85, 0.9, 0.95};
  const double probability = most_probability(source) * (step + 0.5) / kSteps;
  if (source == DraftSource::lookup) return kByMatch[step];
  if (source == DraftSource::disputed_lookup) return kByMatch[step] * kByMatch[step];
  if (source == DraftSource::forced) return step == 0 ? 0.9 : 0.6;
  if (source == DraftSource::agreed) return (1 + probability) / 2;
  return source == DraftSource::disputed_model ? 0.75 * probability : probability;
}

int Acceptance::kind_of(DraftSource source, int step, bool greedy) {
  return 2 * (static_cast<int>(source) * kSteps + step) + (greedy ? 1 : 0);
}

int Acceptance::lookup_kind(int matched, bool greedy) {
  constexpr std::array kStarts{3, 4, 5, 7, 10, 16, 32};
  const auto step = std::ranges::upper_bound(kStarts, matched) - kStarts.begin();
  return kind_of(DraftSource::lookup, static_cast<int>(step), greedy);
}

int Acceptance::disputed(int lookup_kind) {
  return kind_of(DraftSource::disputed_lookup, lookup_kind / 2 % kSteps, lookup_kind % 2 == 1);
}

int Acceptance::forced_kind(bool is_last, bool greedy) {
  return kind_of(DraftSource::forced, is_last ? 1 : 0, greedy);
}

int Acceptance::model_kind(DraftSource source, double probability, bool greedy) {
  const auto step = static_cast<int>(probability / most_probability(source) * kSteps);
  return kind_of(source, std::clamp(step, 0, kSteps - 1), greedy);
}

}  // namespace tandem
