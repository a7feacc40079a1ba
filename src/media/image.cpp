#include "media/image.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/portable_math.h"

namespace tandem {
namespace {

constexpr double kLobes = 3;

double sinc(double x) {
  return x == 0 ? 1 : portable::sin(std::numbers::pi * x) / (std::numbers::pi * x);
}

// Resizes each row to `length` and writes it as a column, so two calls resize both sides.
Image resize_and_transpose(const Image& image, int length) {
  const double step = static_cast<double>(image.width) / length;
  const double spread = std::max(step, 1.0);
  Image result(image.height, length);
  std::vector<float> weights;
  for (int place = 0; place < length; ++place) {
    const double centre = (place + 0.5) * step;
    const int first = std::max(static_cast<int>(std::lround(centre - kLobes * spread)), 0);
    const int end = std::min(static_cast<int>(std::lround(centre + kLobes * spread)), image.width);
    weights.clear();
    float total = 0;
    for (int x = first; x < end; ++x) {
      const double distance = (x + 0.5 - centre) / spread;
      total += weights.emplace_back(static_cast<float>(sinc(distance) * sinc(distance / kLobes)));
    }
    for (int y = 0; y < image.height; ++y) {
      std::array<float, Image::kChannels> sums{};
      const uint8_t* source = image.at(first, y);
      for (const float weight : weights) {
        for (float& sum : sums) sum += weight * static_cast<float>(*source++);
      }
      std::ranges::transform(sums, result.at(y, place), [&](float sum) {
        return static_cast<uint8_t>(std::clamp(sum / total + 0.5F, 0.0F, 255.0F));
      });
    }
  }
  return result;
}

}  // namespace

Image resized(const Image& image, int width, int height) {
  if (image.width == width && image.height == height) return image;
  return resize_and_transpose(resize_and_transpose(image, width), height);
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
