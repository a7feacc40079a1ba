#pragma once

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
  static constexpr int kLargestMultiple = 1000;

  explicit NumberRule(bool integers_only) : integers_only_(integers_only) {}

  void add_bound(const jinja::Value& bound, bool is_lower, bool exclusive);
  // False if its digits, with those of earlier ones, make more than kLargestMultiple.
  [[nodiscard]] bool add_multiple(const jinja::Value& step);

  [[nodiscard]] bool is_free() const { return !lower_ && !upper_ && !has_multiple_; }
  [[nodiscard]] bool allows(const jinja::Value& number) const;
  // Of JSON numbers without an exponent.
  [[nodiscard]] Automaton automaton() const;

 private:
  struct Decimal {
    bool negative = false;
    std::string whole;     // "0" if there is none.
    std::string fraction;  // With no zero at the end.

    static Decimal of(const jinja::Value& number);
    [[nodiscard]] int compare(const Decimal& other) const;
  };
  class Reader;

  bool integers_only_;
  std::optional<Decimal> lower_;  // Both are inclusive.
  std::optional<Decimal> upper_;
  // A number times 10^scale is a multiple of the modulus.
  bool has_multiple_ = false;
  int modulus_ = 1;
  int scale_ = 0;
};

}  // namespace tandem::grammar
