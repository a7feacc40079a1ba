#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tandem {

// Estimates a success rate from recent tries. It starts from a prior that weighs as much as a few
// tries.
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

// Where a draft token came from.
enum class DraftSource : uint8_t {
  lookup,
  forced,
  model,            // The text suggested nothing there.
  agreed,           // The draft model chose what the text suggested.
  disputed_model,   // The draft model's choice, where the text suggested another.
  disputed_lookup,  // That other one.
  runner_up         // The draft model's second or third choice.
};

// Tracks how often each kind of draft token is accepted, given that all before it were.
class Acceptance {
 public:
  Acceptance();

  // Returns the kind of an n-gram draft token that continues a match of `matched` tokens.
  static int lookup_kind(int matched, bool greedy);
  // Returns the kind of a token to which a draft model gave this probability.
  static int model_kind(DraftSource source, double probability, bool greedy);
  // Returns the kind of a token whose text a constraint forces. The last such token may be only the
  // start of a longer one.
  static int forced_kind(bool is_last, bool greedy);
  // Returns the kind that an n-gram draft token has once the draft model chooses another.
  static int disputed(int lookup_kind);
  static DraftSource source_of(int kind) { return static_cast<DraftSource>(kind / 2 / kSteps); }

  [[nodiscard]] double chance(int kind) const { return rates_[kind].value(); }
  void learn(int kind, bool right) { rates_[kind].learn(right); }

 private:
  static constexpr int kSources = 7;
  static constexpr int kSteps = 10;

  static int kind_of(DraftSource source, int step, bool greedy);
  static double prior(DraftSource source, int step);

  // Each kind has a rate for sampling, and then one for greedy decoding.
  std::array<Rate, std::size_t{2} * kSources * kSteps> rates_;
};

}  // namespace tandem
