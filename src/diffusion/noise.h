#pragma once

#include <random>

#include "diffusion/float_image.h"

namespace tandem::diffusion {

// What torch.randn draws from a CPU generator with this seed, but for the last bits.
class Noise {
 public:
  explicit Noise(uint32_t seed) : engine_(seed) {}

  // Of 16 values or more: PyTorch draws fewer in another way.
  FloatImage draw(Extent extent, int channels);
  FloatImage like(const FloatImage& image) { return draw(image.extent, image.channels); }

 private:
  void fill_uniformly(std::span<float> values);

  std::mt19937 engine_;
};

}  // namespace tandem::diffusion
