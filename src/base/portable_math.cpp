#include "base/portable_math.h"

namespace tandem::portable {
namespace {

// ln 2 is split in two parts. The first has few enough bits that its multiples are exact.
constexpr double kLn2High = 0x1.62e42feep-1;
constexpr double kLn2Low = 0x1.a39ef35793c76p-33;

// Returns sin(x + quarters * pi / 2).
double turned_sine(double x, uint64_t quarters) {
  // pi / 2 is split in two parts, like ln 2.
  constexpr double kQuarterHigh = 0x1.921fb544p0;
  constexpr double kQuarterLow = 0x1.0b4611a626331p-34;
  constexpr double kRounder = 0x1.8p52;
  const double shifted = x / kQuarterHigh + kRounder;
  const double n = shifted - kRounder;
  const double r = x - n * kQuarterHigh - n * kQuarterLow;
  quarters += std::bit_cast<uint64_t>(shifted);
  const bool is_cosine = (quarters & 1) != 0;
  double series = 1;
  for (int power = is_cosine ? 18 : 19; power >= 2; power -= 2) {
    series = 1 - series * r * r / (power * (power - 1));
  }
  return ((quarters & 2) != 0 ? -series : series) * (is_cosine ? 1 : r);
}

}  // namespace

double sin(double x) { return turned_sine(x, 0); }
double cos(double x) { return turned_sine(x, 1); }

double exp(double x) {
  constexpr double kRounder = 0x1.8p52;
  const double shifted = x / kLn2 + kRounder;
  const double n = shifted - kRounder;
  const double r = x - n * kLn2High - n * kLn2Low;
  double series = 1;
  for (int term = 13; term >= 1; --term) series = 1 + series * r / term;
  return series * std::bit_cast<double>((std::bit_cast<uint64_t>(shifted) + 1023) << 52);
}

double log(double x) {
  // x = 2^n m, with m between sqrt(1/2) and sqrt(2); then ln m = 2 atanh((m - 1) / (m + 1)).
  const auto bits = std::bit_cast<int64_t>(x);
  const int64_t n = (bits - std::bit_cast<int64_t>(0.7071067811865476)) >> 52;
  const auto m = std::bit_cast<double>(bits - n * (int64_t{1} << 52));
  const double z = (m - 1) / (m + 1);
  double series = 0;
  for (int power = 21; power >= 1; power -= 2) series = series * (z * z) + 1.0 / power;
  return static_cast<double>(n) * kLn2High + (2 * z * series + static_cast<double>(n) * kLn2Low);
}

}  // namespace tandem::portable
