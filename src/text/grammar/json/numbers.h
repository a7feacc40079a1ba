#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/automaton.h"
#include "text/jinja/value.h"

namespace tandem::grammar {

// The constraints on a number: its bounds, and what it must or must not be a multiple of.
class NumberRule {
 public:
  // The limit on each side of the point, unless a bound needs more.
  static constexpr int kMostDigits = 21;

  explicit NumberRule(bool integers_only) : integers_only_(integers_only) {}

  void add_bound(const jinja::Value& bound, bool is_lower, bool exclusive);
  // Requires numbers to be multiples of the step if `divides`, and otherwise not to be. Returns
  // false if the step has too many digits.
  bool add_step(const jinja::Value& step, bool divides);

  [[nodiscard]] bool is_free() const { return !lower_ && !upper_ && steps_.empty(); }
  [[nodiscard]] bool allows(const jinja::Value& number, Budget& budget) const;
  // Returns an automaton for the allowed numbers, written as JSON without an exponent.
  [[nodiscard]] Automaton automaton(Budget& budget) const;

  auto operator<=>(const NumberRule&) const = default;

 private:
  struct Decimal {
    bool negative = false;
    std::string whole;     // "0" if there is none.
    std::string fraction;  // It has no trailing zero.

    static Decimal of(const jinja::Value& number);
    [[nodiscard]] int compare(const Decimal& other) const;
    auto operator<=>(const Decimal&) const = default;
  };
  // A number is a multiple of this step if the number times 10^scale is a multiple of `modulus`.
  struct Step {
    int64_t modulus;
    int scale;
    bool divides;

    auto operator<=>(const Step&) const = default;
  };
  class Reader;

  bool integers_only_;
  std::optional<Decimal> lower_;  // Both bounds are inclusive.
  std::optional<Decimal> upper_;
  std::vector<Step> steps_;  // They are sorted, with no duplicates.
};

}  // namespace tandem::grammar
