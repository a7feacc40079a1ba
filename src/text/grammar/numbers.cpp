#include "text/grammar/numbers.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

namespace tandem::grammar {
namespace {

using jinja::Value;

constexpr std::string_view kAlphabet = "-.0123456789";

int sign_of(int64_t difference) { return difference < 0 ? -1 : difference > 0 ? 1 : 0; }

}  // namespace

// Reads a number a character at a time, and keeps just enough to judge it.
class NumberRule::Reader {
 public:
  enum Phase : uint8_t { start, sign, zero, whole, point, fraction };
  struct State {
    Phase phase = start;
    bool negative = false;
    bool has_size = false;  // A digit other than 0.
    int digits = 0;         // In this phase.
    int remainder = 0;
    // Its size against each bound's, by the digits so far. After the point, that includes how many.
    std::array<int, 2> order{};

    auto operator<=>(const State&) const = default;
  };

  explicit Reader(const NumberRule& rule) : rule_(rule), bounds_{&rule.lower_, &rule.upper_} {
    for (size_t side = 0; side < 2; ++side) {
      const std::optional<Decimal>& bound = *bounds_[side];
      // Only a bound that keeps numbers away from zero can need more digits.
      if (bound && bound->negative == (side == 1)) {
        most_whole_ = std::max<int>(most_whole_, std::ssize(bound->whole) + 1);
      }
    }
    most_fraction_ = rule.integers_only_ ? 0 : rule.has_multiple_ ? rule.scale_ : kMostDigits;
  }

  [[nodiscard]] std::optional<State> after(State state, char next) const {
    if (next == '-') return state.phase == start ? std::optional(State{sign, true}) : std::nullopt;
    if (next == '.') {
      if (most_fraction_ == 0 || (state.phase != zero && state.phase != whole)) return std::nullopt;
      return past_point(state);
    }
    const bool in_fraction = state.phase >= point;
    if (state.phase == zero || state.digits == (in_fraction ? most_fraction_ : most_whole_)) {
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
    state.remainder = (state.remainder * 10 + next - '0') % rule_.modulus_;
    ++state.digits;
    return state;
  }

  [[nodiscard]] bool accepts(State state) const {
    if (state.phase == start || state.phase == sign || state.phase == point) return false;
    if (state.negative && !state.has_size) return false;
    if (state.phase != fraction) state = past_point(state);
    for (int place = state.digits; place < rule_.scale_; ++place) {
      state.remainder = state.remainder * 10 % rule_.modulus_;
    }
    for (size_t side = 0; side < 2; ++side) {
      const std::optional<Decimal>& bound = *bounds_[side];
      if (!bound) continue;
      int size = state.order[side];
      if (size == 0 && state.digits < std::ssize(bound->fraction)) size = -1;
      if (state.negative != bound->negative) size = 1;
      if ((state.negative ? -size : size) == (side == 0 ? -1 : 1)) return false;
    }
    return state.remainder == 0;
  }

 private:
  [[nodiscard]] State past_point(State state) const {
    for (size_t side = 0; side < 2; ++side) {
      const std::optional<Decimal>& bound = *bounds_[side];
      const int longer = bound ? sign_of(state.digits - std::ssize(bound->whole)) : 0;
      if (longer != 0) state.order[side] = longer;
    }
    state.phase = point;
    state.digits = 0;
    return state;
  }

  const NumberRule& rule_;
  std::array<const std::optional<Decimal>*, 2> bounds_;
  int most_whole_ = kMostDigits;
  int most_fraction_;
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
  if (exclusive && integers_only_ && bound.is_integral()) {
    inclusive = Value(bound.integer() + (is_lower ? 1 : -1));
  } else if (exclusive) {
    // A number that is nearer than this would be read back as the bound.
    inclusive = Value(std::nextafter(bound.number(), is_lower ? HUGE_VAL : -HUGE_VAL));
  }
  const Decimal decimal = Decimal::of(inclusive);
  std::optional<Decimal>& own = is_lower ? lower_ : upper_;
  if (!own || decimal.compare(*own) == (is_lower ? 1 : -1)) own = decimal;
}

bool NumberRule::add_multiple(const Value& step) {
  const Decimal decimal = Decimal::of(step);
  const int scale = std::max<int>(scale_, std::ssize(decimal.fraction));
  const std::string digits = decimal.whole + decimal.fraction;
  double own = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), own);
  own *= std::pow(10, scale - std::ssize(decimal.fraction));
  const double before = has_multiple_ ? modulus_ * std::pow(10, scale - scale_) : 1;
  if (decimal.negative || own == 0 || std::max(own, before) > kLargestMultiple) return false;
  has_multiple_ = true;
  modulus_ = std::lcm(static_cast<int>(own), static_cast<int>(before));
  scale_ = scale;
  return modulus_ <= kLargestMultiple && scale_ <= kMostDigits;
}

bool NumberRule::allows(const Value& number) const {
  const Decimal decimal = Decimal::of(number);
  if ((lower_ && decimal.compare(*lower_) < 0) || (upper_ && decimal.compare(*upper_) > 0)) {
    return false;
  }
  if (!has_multiple_) return true;
  if (std::ssize(decimal.fraction) > scale_) return false;
  int remainder = 0;
  for (const char digit : fmt::format("{}{:0<{}}", decimal.whole, decimal.fraction, scale_)) {
    remainder = (remainder * 10 + digit - '0') % modulus_;
  }
  return remainder == 0;
}

Automaton NumberRule::automaton() const {
  const Reader reader(*this);
  Automaton automaton;
  for (const unsigned char character : kAlphabet) automaton.sets.emplace_back(character, character);
  std::vector<Reader::State> states(1);
  std::map<Reader::State, int> numbers{{states.front(), 0}};
  for (size_t index = 0; index < states.size(); ++index) {
    if (index == kMostStates) throw TooLarge();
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
