#pragma once

#include <initializer_list>
#include <vector>

#include "media/image.h"
#include "runtime/graph/graph.h"

namespace tandem::diffusion {

// An image of floats in host memory: [height][width][channels].
struct FloatImage {
  FloatImage() = default;
  FloatImage(Extent size, int channel_count)
      : extent(size), channels(channel_count), values(size_t{1} * size.pixels() * channel_count) {}

  [[nodiscard]] float* at(int64_t y, int64_t x) {
    return &values[(y * extent.width + x) * channels];
  }
  [[nodiscard]] const float* at(int64_t y, int64_t x) const {
    return &values[(y * extent.width + x) * channels];
  }
  [[nodiscard]] Rows rows() const { return {values.data(), extent.pixels(), channels, channels}; }

  Extent extent;
  int channels = 0;
  std::vector<float> values;
};

struct Term {
  double factor;
  const FloatImage& image;
};

// All the terms must have the same shape.
FloatImage weighted_sum(std::initializer_list<Term> terms);

// Colours run from -1 to 1. A value that is not finite is an Error.
FloatImage colours_of(const Image& image);
Image image_of(const FloatImage& colours);

}  // namespace tandem::diffusion
