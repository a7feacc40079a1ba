#include "diffusion/noise.h"

#include <cmath>
#include <numbers>

#include "base/portable_math.h"

namespace tandem::diffusion {
namespace {

constexpr size_t kBlock = 16;

// Applies the Box-Muller transform, pairing the block's two halves.
void make_normal(std::span<float> block) {
  for (size_t i = 0; i < kBlock / 2; ++i) {
    const double radius = std::sqrt(-2 * portable::log(1.0 - block[i]));
    const double angle = 2 * std::numbers::pi * block[i + kBlock / 2];
    block[i] = static_cast<float>(radius * portable::cos(angle));
    block[i + kBlock / 2] = static_cast<float>(radius * portable::sin(angle));
  }
}

}  // namespace

void Noise::fill_uniformly(std::span<float> values) {
  for (float& value : values) value = static_cast<float>(engine_() & 0xFFFFFF) * 0x1p-24F;
}

FloatImage Noise::draw(Extent extent, int channels) {
  FloatImage noise(extent, channels);
  std::vector<float> drawn(noise.values.size());
  const std::span<float> all(drawn);
  fill_uniformly(all);
  for (size_t at = 0; at + kBlock <= all.size(); at += kBlock) make_normal(all.subspan(at, kBlock));
  if (all.size() % kBlock != 0) {
    fill_uniformly(all.last(kBlock));
    make_normal(all.last(kBlock));
  }
  // PyTorch's order is channel by channel.
  const size_t pixels = extent.pixels();
  for (size_t at = 0; at < all.size(); ++at)
    noise.values[at % pixels * channels + at / pixels] = all[at];
  return noise;
}

}  // namespace tandem::diffusion
