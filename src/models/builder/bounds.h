#pragma once

#include <fmt/format.h>

#include <string>

namespace tandem {

// The range of a setting, both ends included.
struct Bounds {
  double least;
  double most;

  [[nodiscard]] bool hold(double value) const { return value >= least && value <= most; }
  [[nodiscard]] std::string text() const { return fmt::format("between {} and {}", least, most); }
};

namespace bounds {
inline constexpr Bounds kVocab{1, 1 << 22};
inline constexpr Bounds kHidden{1, 1 << 16};
inline constexpr Bounds kFfn{1, 1 << 20};
inline constexpr Bounds kLayers{1, 1 << 10};
inline constexpr Bounds kHeads{1, 1 << 10};
inline constexpr Bounds kHeadDim{1, 512};
inline constexpr Bounds kTokenTypes{1, 1 << 10};
inline constexpr Bounds kExperts{1, 1 << 10};
inline constexpr Bounds kUsedExperts{1, 64};
inline constexpr Bounds kIndexHeads{1, 128};
inline constexpr Bounds kChosenKeys{1, 1 << 16};
inline constexpr Bounds kPositions{1, 1 << 24};
inline constexpr Bounds kEpsilon{1e-30, 1};
inline constexpr Bounds kRopeBase{2, 1e15};
inline constexpr Bounds kRopeFactor{1, 1e6};
inline constexpr Bounds kPositive{1e-6, 1e6};
inline constexpr Bounds kTemperature{0, 100};
inline constexpr Bounds kProbability{0, 1};
inline constexpr Bounds kTopK{-1, 1 << 30};  // 0 and -1 both turn it off.
}  // namespace bounds

}  // namespace tandem
