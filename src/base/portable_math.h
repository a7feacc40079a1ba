#pragma once

#include <bit>
#include <cstdint>

// Functions from plain arithmetic. libm's differ between machines in their last bits, so none of
// its functions may touch a logit or a draw.
namespace tandem::portable {

inline constexpr double kLn2 = 0.6931471805599453;

// For x in [-700, 700]. Relative error below 1e-15.
double exp(double x);

// For a positive, normal x. Relative error below 1e-15.
double log(double x);

// For |x| up to 1e6. Absolute error below 1e-15.
double sin(double x);
double cos(double x);

// A quicker exp for x <= 0, which loops can vectorise. Relative error below 3e-7; 0 below -87.
inline float exp_below_zero(float x) {
  constexpr float kRounder = 0x1.8p23F;
  const float shifted = x * 1.44269504F + kRounder;
  const float n = shifted - kRounder;
  const float r = x - n * 0.693145752F - n * 1.42860677e-6F;
  float series = r * (1.0F / 5040) + 1.0F / 720;
  series = series * r + 1.0F / 120;
  series = series * r + 1.0F / 24;
  series = series * r + 1.0F / 6;
  series = series * r + 0.5F;
  series = series * r + 1;
  series = series * r + 1;
  const auto power = std::bit_cast<float>((std::bit_cast<uint32_t>(shifted) + 127) << 23);
  const uint32_t keep = x < -87 ? 0 : ~0U;
  return std::bit_cast<float>(std::bit_cast<uint32_t>(series * power) & keep);
}

}  // namespace tandem::portable
