#include "text/grammar/json/numbers.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <map>

namespace tandem::grammar {
namespace {

using jinja::Value;

constexpr std::string_view kAlphabet = "-.0123456789";

// Different decimals of up to this many digits parse as different doubles.
constexpr int kExactDigits = 15;
// Integers of up to this many digits are read exactly, and any that a bound allows can be written.
constexpr int kMostIntegerDigits = 38;

int sign_of(int64_t difference) { return difference < 0 ? -1 : difference > 0 ? 1 : 0; }

}  // namespace

// Reads a number a character at a time, and keeps just enough to judge it.
class NumberRule::Reader {
 public:
  enum Phase : uint8_t { start, sign, zero, whole, point, fraction };
  struct State {
    Phase phase = start;
    bool negative = false;
    bool has_size = false;  // True once there is a digit other than 0.
    int digits = 0;         // The count of digits in this phase.
    int places_left = 0;    // How many digits may follow the point.
    // The remainder so far for each `multipleOf` step, or -1 after a digit that no multiple has.
    std::vector<int64_t> remainders;
    // How the number's magnitude compares with each bound's, by the digits so far. After the point,
    // the comparison also counts how many whole digits there were.
    std::array<int, 2> order{};

    auto operator<=>(const State&) const = default;
  };

  explicit Reader(const NumberRule& rule) : rule_(rule), bounds_{&rule.lower_, &rule.upper_} {
    for (size_t side = 0; side < 2; ++side) {
      const std::optional<Decimal>& bound = *bounds_[side];
      if (!bound) continue;
      const auto digits = static_cast<int>(bound->whole.size());
      if (bound->negative == (side == 1)) {
        // This bound keeps numbers away from zero.
        most_whole_ = std::max(most_whole_, digits + 1);
      } else if (bound->whole == "0") {
        most_fraction_ = std::max<int>(most_fraction_, std::ssize(bound->fraction) + 1);
      } else if (digits <= kMostIntegerDigits) {
        most_whole_ = std::max(most_whole_, digits);
      }
    }
    if (rule.integers_only_) most_fraction_ = 0;
    for (const Step& step : rule.steps_) {
      if (step.divides) most_fraction_ = std::min(most_fraction_, step.scale);
      avoids_multiples_ = avoids_multiples_ || !step.divides;
    }
  }

  [[nodiscard]] State first() const {
    State state;
    state.remainders.resize(rule_.steps_.size());
    return state;
  }

  [[nodiscard]] std::optional<State> after(State state, char next) {
    if (next == '-') {
      if (state.phase != start) return std::nullopt;
      state.phase = sign;
      state.negative = true;
      return state;
    }
    if (next == '.') {
      if (most_fraction_ == 0 || (state.phase != zero && state.phase != whole)) return std::nullopt;
      return past_point(state);
    }
    const bool in_fraction = state.phase >= point;
    if (state.phase == zero || state.digits == (in_fraction ? state.places_left : most_whole_)) {
      return std::nullopt;
    }
    for (size_t side = 0; side < 2; ++side) {
      const std::optional<Decimal>& bound = *bounds_[side];
      if (!bound || state.order[side] != 0) continue;
      const std::string& digits = in_fraction ? bound->fraction : bound->whole;
      state.order[side] =
          sign_of(next - (state.digits < std::ssize(digits) ? digits[state.digits] : '0'));
    }
    state.phase = in_fraction ? fraction : state.digits == 0 && next == '0' ? zero : whole;
    state.has_size = state.has_size || next != '0';
    for (size_t index = 0; index < rule_.steps_.size(); ++index) {
      const Step& step = rule_.steps_[index];
      int64_t& remainder = state.remainders[index];
      if (in_fraction && state.digits >= step.scale) {
        if (next != '0') remainder = -1;
      } else {
        remainder = first_alike((remainder * 10 + next - '0') % step.modulus, step.modulus);
      }
    }
    ++state.digits;
    return state;
  }

  [[nodiscard]] bool accepts(State state) const {
    if (state.phase == start || state.phase == sign || state.phase == point) return false;
    if (state.negative && !state.has_size) return false;
    if (state.phase != fraction) state = past_point(state);
    for (size_t index = 0; index < rule_.steps_.size(); ++index) {
      const Step& step = rule_.steps_[index];
      int64_t remainder = state.remainders[index];
      for (int place = state.digits; place < step.scale; ++place)
        remainder = remainder * 10 % step.modulus;
      if ((remainder == 0) != step.divides) return false;
    }
    for (size_t side = 0; side < 2; ++side) {
      const std::optional<Decimal>& bound = *bounds_[side];
      if (!bound) continue;
      int size = state.order[side];
      if (size == 0 && state.digits < std::ssize(bound->fraction)) size = -1;
      if (state.negative != bound->negative) size = 1;
      if ((state.negative ? -size : size) == (side == 0 ? -1 : 1)) return false;
    }
    return true;
  }

 private:
  // Two remainders are equivalent if the same digits complete both to multiples. Merging them
  // leaves a few dozen states for a step such as 1,024 or 86,400.
  int64_t first_alike(int64_t remainder, int64_t modulus) {
    std::vector<int64_t> endings{modulus};
    int64_t shifted = remainder;
    for (int64_t power = 1; power / 10 < modulus; power *= 10, shifted = shifted * 10 % modulus) {
      const int64_t ending = (modulus - shifted) % modulus;
      endings.push_back(ending < power ? ending : -1);
    }
    return remainders_.try_emplace(std::move(endings), remainder).first->second;
  }

  [[nodiscard]] State past_point(State state) const {
    for (size_t side = 0; side < 2; ++side) {
      const std::optional<Decimal>& bound = *bounds_[side];
      const int longer = bound ? sign_of(state.digits - std::ssize(bound->whole)) : 0;
      if (longer != 0) state.order[side] = longer;
    }
    state.phase = point;
    // A number with more digits could round to a multiple when it is parsed.
    state.places_left = avoids_multiples_
                            ? std::clamp(kExactDigits - state.digits, 0, most_fraction_)
                            : most_fraction_;
    state.digits = 0;
    return state;
  }

  const NumberRule& rule_;
  std::array<const std::optional<Decimal>*, 2> bounds_;
  int most_whole_ = kMostDigits;
  int most_fraction_ = kMostDigits;
  bool avoids_multiples_ = false;
  std::map<std::vector<int64_t>, int64_t> remainders_;
};

NumberRule::Decimal NumberRule::Decimal::of(const Value& number) {
  std::string text;
  if (number.is_integral()) {
    text = fmt::format("{}", number.integer());
  } else {
    text.resize(400);  // The longest double, in fixed notation.
    const double finite = std::clamp(number.number(), std::numeric_limits<double>::lowest(),
                                     std::numeric_limits<double>::max());
    char* const start = text.data();
    text.resize(
        std::to_chars(start, start + text.size(), finite + 0.0, std::chars_format::fixed).ptr -
        start);
  }
  const bool negative = text.starts_with('-');
  if (negative) text.erase(0, 1);
  const size_t point = text.find('.');
  return {negative, text.substr(0, point), point < text.size() ? text.substr(point + 1) : ""};
}

int NumberRule::Decimal::compare(const Decimal& other) const {
  int size = negative != other.negative ? 1 : sign_of(std::ssize(whole) - std::ssize(other.whole));
  if (size == 0) size = sign_of((whole + fraction).compare(other.whole + other.fraction));
  return negative ? -size : size;
}

void NumberRule::add_bound(const Value& bound, bool is_lower, bool exclusive) {
  Value inclusive = bound;
  // A longer integer was rounded when it was parsed, so the true bound may be on either side of
  // this.
  exclusive = exclusive || std::abs(bound.number()) >= std::pow(10, kMostIntegerDigits);
  if (exclusive && integers_only_ && bound.is_integral()) {
    inclusive = Value(bound.integer() + (is_lower ? 1 : -1));
  } else if (exclusive) {
    // A number that is nearer than this would parse as the bound itself.
    inclusive = Value(std::nextafter(bound.number(), is_lower ? HUGE_VAL : -HUGE_VAL));
  }
  const Decimal decimal = Decimal::of(inclusive);
  std::optional<Decimal>& own = is_lower ? lower_ : upper_;
  if (!own || decimal.compare(*own) == (is_lower ? 1 : -1)) own = decimal;
}

bool NumberRule::add_step(const Value& step, bool divides) {
  constexpr int64_t kLargestModulus = 100'000'000'000'000'000;
  const Decimal decimal = Decimal::of(step);
  const std::string digits = decimal.whole + decimal.fraction;
  int64_t modulus = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), modulus);
  if (modulus == 0 || modulus > kLargestModulus) return false;
  const Step added{modulus, static_cast<int>(decimal.fraction.size()), divides};
  const auto place = std::ranges::lower_bound(steps_, added);
  if (place == steps_.end() || *place != added) steps_.insert(place, added);
  return true;
}

bool NumberRule::allows(const Value& number, Budget& budget) const {
  const Decimal decimal = Decimal::of(number);
  budget.spend(4 + decimal.whole.size() + decimal.fraction.size());
  if ((lower_ && decimal.compare(*lower_) < 0) || (upper_ && decimal.compare(*upper_) > 0)) {
    return false;
  }
  return std::ranges::all_of(steps_, [&](const Step& step) {
    budget.spend(4 + (decimal.whole.size() + step.scale) / 4);
    if (std::ssize(decimal.fraction) > step.scale) return !step.divides;
    int64_t remainder = 0;
    for (const char digit : fmt::format("{}{:0<{}}", decimal.whole, decimal.fraction, step.scale)) {
      remainder = (remainder * 10 + digit - '0') % step.modulus;
    }
    return (remainder == 0) == step.divides;
  });
}

Automaton NumberRule::automaton(Budget& budget) const {
  Reader reader(*this);
  Automaton automaton;
  for (const unsigned char character : kAlphabet) automaton.sets.emplace_back(character, character);
  std::vector<Reader::State> states{reader.first()};
  std::map<Reader::State, int> numbers{{states.front(), 0}};
  for (size_t index = 0; index < states.size(); ++index) {
    budget.spend(40 + 250 * steps_.size());
    automaton.states.push_back({reader.accepts(states[index]), {}});
    for (int set = 0; set < std::ssize(kAlphabet); ++set) {
      const std::optional<Reader::State> next = reader.after(states[index], kAlphabet[set]);
      if (!next) continue;
      const auto [entry, is_new] = numbers.try_emplace(*next, states.size());
      if (is_new) states.push_back(*next);
      automaton.states.back().edges.push_back({set, entry->second});
    }
  }
  return automaton;
}

}  // namespace tandem::grammar
