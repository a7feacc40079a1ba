#include "engine/speculative/acceptance.h"

#include <algorithm>

namespace tandem {

Acceptance::Acceptance() {
  constexpr std::array<double, kTextSteps> kTexts{0.3,  0.45, 0.55, 0.65, 0.75,
                                                  0.85, 0.9,  0.95, 0.9,  0.6};
  for (int kind = 0; kind < std::ssize(rates_); ++kind) {
    const int step = kind / 2;
    rates_[kind] =
        Rate(is_from_model(kind) ? (step - kTextSteps + 0.5) / kModelSteps : kTexts[step]);
  }
}

int Acceptance::lookup_kind(int matched, bool greedy) {
  constexpr std::array<int, kLookupSteps - 1> kStarts{3, 4, 5, 7, 10, 16, 32};
  const auto step = std::ranges::upper_bound(kStarts, matched) - kStarts.begin();
  return 2 * static_cast<int>(step) + (greedy ? 1 : 0);
}

int Acceptance::forced_kind(bool is_last, bool greedy) {
  return 2 * (kLookupSteps + (is_last ? 1 : 0)) + (greedy ? 1 : 0);
}

int Acceptance::model_kind(double probability, bool greedy) {
  const int step = std::clamp(static_cast<int>(probability * kModelSteps), 0, kModelSteps - 1);
  return 2 * (kTextSteps + step) + (greedy ? 1 : 0);
}

}  // namespace tandem
