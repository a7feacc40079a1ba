#pragma once

#include <array>
#include <span>
#include <vector>

namespace tandem::speech {

inline constexpr int kFrameSamples = 400;
inline constexpr int kHopSamples = 160;

// Measures the power in each of Slaney's mel bands, for frames of 25 ms under a Hann window. Its
// results are the same on every CPU.
class MelFilters {
 public:
  static constexpr int kFramesAtOnce = 8;
  static constexpr int kSamplesAtOnce = (kFramesAtOnce - 1) * kHopSamples + kFrameSamples;

  explicit MelFilters(int bins);

  [[nodiscard]] int bins() const { return static_cast<int>(bands_.size()); }

  // Appends [kFramesAtOnce][bins] powers.
  void apply(std::span<const float, kSamplesAtOnce> samples, std::vector<float>& powers) const;

 private:
  struct Band {
    int first = 0;
    std::vector<float> weights;
  };

  std::array<float, kFrameSamples> cosines_{};
  std::array<float, kFrameSamples> sines_{};
  std::vector<Band> bands_;
};

}  // namespace tandem::speech
