#pragma once

#include <array>
#include <cstddef>

namespace tandem {

// A share of recent tries that went well. It starts as a belief, worth a few tries.
class Rate {
 public:
  explicit Rate(double belief = 0.5) : hits_(belief * kBeliefTries) {}

  [[nodiscard]] double value() const { return hits_ / tries_; }
  void learn(bool hit) {
    hits_ = hits_ * kMemory + (hit ? 1 : 0);
    tries_ = tries_ * kMemory + 1;
  }

 private:
  static constexpr double kBeliefTries = 4;
  static constexpr double kMemory = 0.99;

  double hits_;
  double tries_ = kBeliefTries;
};

// How often each kind of guess has been right, when all before it were.
class Acceptance {
 public:
  Acceptance();

  // A guess that continues a match of this many tokens...
  static int lookup_kind(int matched, bool greedy);
  // ...and one to which a draft gave this probability.
  static int model_kind(double probability, bool greedy);
  // One that a constraint leaves no other text for. The last may be the start of a longer token.
  static int forced_kind(bool is_last, bool greedy);
  static bool is_from_model(int kind) { return kind / 2 >= kTextSteps; }

  [[nodiscard]] double chance(int kind) const { return rates_[kind].value(); }
  void learn(int kind, bool right) { rates_[kind].learn(right); }

 private:
  static constexpr int kLookupSteps = 8;
  static constexpr int kTextSteps = kLookupSteps + 2;
  static constexpr int kModelSteps = 10;

  std::array<Rate, std::size_t{2} * (kTextSteps + kModelSteps)> rates_;  // Drawn, then greedy.
};

}  // namespace tandem
