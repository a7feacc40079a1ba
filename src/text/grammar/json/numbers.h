#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/automaton.h"
#include "text/jinja/value.h"

namespace tandem::grammar {

// Which numbers may be written.
class NumberRule {
 public:
  static constexpr int kMostDigits = 21;  // On each side of the point, unless a bound needs more.

  explicit NumberRule(bool integers_only) : integers_only_(integers_only) {}

  void add_bound(const jinja::Value& bound, bool is_lower, bool exclusive);
  // Numbers must be multiples of the step, or must not be. False if it has too many digits.
  bool add_step(const jinja::Value& step, bool divides);

  [[nodiscard]] bool is_free() const { return !lower_ && !upper_ && steps_.empty(); }
  [[nodiscard]] bool allows(const jinja::Value& number, Budget& budget) const;
  // Of JSON numbers without an exponent.
  [[nodiscard]] Automaton automaton(Budget& budget) const;

  auto operator<=>(const NumberRule&) const = default;

 private:
  struct Decimal {
    bool negative = false;
    std::string whole;     // "0" if there is none.
    std::string fraction;  // With no zero at the end.

    static Decimal of(const jinja::Value& number);
    [[nodiscard]] int compare(const Decimal& other) const;
    auto operator<=>(const Decimal&) const = default;
  };
  // A multiple of it, times 10^scale, is a multiple of the modulus.
  struct Step {
    int64_t modulus;
    int scale;
    bool divides;

    auto operator<=>(const Step&) const = default;
  };
  class Reader;

  bool integers_only_;
  std::optional<Decimal> lower_;  // Both are inclusive.
  std::optional<Decimal> upper_;
  std::vector<Step> steps_;  // In order, and each once.
};

}  // namespace tandem::grammar
