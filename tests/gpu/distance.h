#pragma once

#include <cmath>
#include <span>

namespace tandem::testing {

// For the expected values' length. NaN is infinitely far from everything.
inline double distance(std::span<const float> expected, std::span<const float> actual) {
  if (expected.size() != actual.size()) return INFINITY;
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(double{expected[i]} - actual[i], 2);
    size += std::pow(double{expected[i]}, 2);
  }
  const double share = std::sqrt(error / size);
  return std::isnan(share) ? INFINITY : share;
}

}  // namespace tandem::testing
