#include "media/image.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/portable_math.h"

namespace tandem {
namespace {

constexpr int kFractionBits = 22;  // Weights are in fixed point.

double sinc(double x) {
  return x == 0 ? 1 : portable::sin(std::numbers::pi * x) / (std::numbers::pi * x);
}

int reach_of(Filter filter) {
  return filter == Filter::lanczos ? 3 : filter == Filter::bicubic ? 2 : 1;
}

double weight_at(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (x >= reach_of(filter)) return 0;
  if (filter == Filter::lanczos) return sinc(x) * sinc(x / 3);
  if (filter == Filter::bilinear) return 1 - x;
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;
}

// The source pixels that make one pixel of the result.
struct Taps {
  Taps(Filter filter, int from, int to, int place) {
    const double step = static_cast<double>(from) / to;
    const double spread = std::max(step, 1.0);
    const double centre = (place + 0.5) * step;
    const double reach = reach_of(filter) * spread;
    first = std::max(static_cast<int>(std::trunc(centre - reach + 0.5)), 0);
    const int end = std::min(static_cast<int>(std::trunc(centre + reach + 0.5)), from);
    std::vector<double> exact;
    double total = 0;
    for (int x = first; x < end; ++x)
      total += exact.emplace_back(weight_at(filter, (x - centre + 0.5) * (1 / spread)));
    for (const double weight : exact)
      weights.push_back(static_cast<int32_t>(std::lround(weight / total * (1 << kFractionBits))));
  }

  int first;
  std::vector<int32_t> weights;
};

constexpr int32_t kHalf = 1 << (kFractionBits - 1);

uint8_t to_byte(int32_t sum) {
  return static_cast<uint8_t>(std::clamp(sum >> kFractionBits, 0, 255));
}

Image with_width(Image image, int width, Filter filter) {
  if (image.width == width) return image;
  std::vector<Taps> columns;
  columns.reserve(width);
  for (int x = 0; x < width; ++x) columns.emplace_back(filter, image.width, width, x);
  Image result(width, image.height);
  for (int y = 0; y < image.height; ++y) {
    for (int x = 0; x < width; ++x) {
      std::array<int32_t, Image::kChannels> sums{kHalf, kHalf, kHalf, kHalf};
      const uint8_t* source = image.at(columns[x].first, y);
      for (const int32_t weight : columns[x].weights) {
        for (int32_t& sum : sums) sum += weight * *source++;
      }
      std::ranges::transform(sums, result.at(x, y), to_byte);
    }
  }
  return result;
}

Image with_height(Image image, int height, Filter filter) {
  if (image.height == height) return image;
  Image result(image.width, height);
  std::vector<int32_t> sums(size_t{Image::kChannels} * image.width);
  for (int y = 0; y < height; ++y) {
    const Taps rows(filter, image.height, height, y);
    std::ranges::fill(sums, kHalf);
    const uint8_t* source = image.at(0, rows.first);
    for (const int32_t weight : rows.weights) {
      for (int32_t& sum : sums) sum += weight * *source++;
    }
    std::ranges::transform(sums, result.at(0, y), to_byte);
  }
  return result;
}

}  // namespace

Image resized(Image image, int width, int height, Filter filter) {
  // Each pass rounds, so their order shows in the result. This is Pillow 13's.
  if (image.height - height > std::max(2 * (image.width - width), 0))
    image = with_height(std::move(image), height, filter);
  return with_height(with_width(std::move(image), width, filter), height, filter);
}

Image flattened(Image image) {
  for (size_t at = 0; at < image.bytes.size(); at += Image::kChannels) {
    uint8_t* pixel = &image.bytes[at];
    const int opacity = pixel[Image::kAlpha];
    for (int c = 0; c < Image::kAlpha; ++c) {
      pixel[c] = static_cast<uint8_t>((pixel[c] * opacity + 255 * (255 - opacity) + 127) / 255);
    }
    pixel[Image::kAlpha] = 255;
  }
  return image;
}

}  // namespace tandem
