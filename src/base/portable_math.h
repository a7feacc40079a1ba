#pragma once

#include <bit>
#include <cstdint>

// These functions use only plain arithmetic. libm's results differ between machines in their last
// bits, so no libm function may touch a logit or a sampled token.
namespace tandem::portable {

inline constexpr double kLn2 = 0.6931471805599453;

// x must be in [-700, 700]. The relative error is below 1e-15.
double exp(double x);

// x must be positive and normal. The relative error is below 1e-15.
double log(double x);

// |x| must be at most 1e6. The absolute error is below 1e-15.
double sin(double x);
double cos(double x);

// A faster exp for x <= 0, which loops can vectorise. The relative error is below 3e-7, and the
// result is 0 below -87.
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
