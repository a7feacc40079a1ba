#pragma once

#include <random>

#include "diffusion/grid.h"

namespace tandem::diffusion {

// What torch.randn draws from a CPU generator with this seed, but for the last bits.
class Noise {
 public:
  explicit Noise(uint32_t seed) : engine_(seed) {}

  // Of 16 values or more: PyTorch draws fewer in another way.
  Grid draw(Extent extent, int channels);
  Grid like(const Grid& grid) { return draw(grid.extent, grid.channels); }

 private:
  void fill_uniformly(std::span<float> values);

  std::mt19937 engine_;
};

}  // namespace tandem::diffusion
