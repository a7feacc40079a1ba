#pragma once

#include <random>

#include "diffusion/float_image.h"

namespace tandem::diffusion {

// Generates what torch.randn would from a CPU generator with this seed, except for the last bits.
class Noise {
 public:
  explicit Noise(uint32_t seed) : engine_(seed) {}

  // The result must have at least 16 values: PyTorch uses another method for fewer.
  FloatImage draw(Extent extent, int channels);
  FloatImage like(const FloatImage& image) { return draw(image.extent, image.channels); }

 private:
  void fill_uniformly(std::span<float> values);

  std::mt19937 engine_;
};

}  // namespace tandem::diffusion
