#include "formats/picture.h"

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

// Each row becomes a column of this height, so twice over gives both sides.
Picture resize_and_transpose(const Picture& picture, int length) {
  const double step = static_cast<double>(picture.width) / length;
  const double spread = std::max(step, 1.0);
  Picture result(picture.height, length);
  std::vector<float> weights;
  for (int place = 0; place < length; ++place) {
    const double centre = (place + 0.5) * step;
    const int first = std::max(static_cast<int>(std::lround(centre - kLobes * spread)), 0);
    const int end =
        std::min(static_cast<int>(std::lround(centre + kLobes * spread)), picture.width);
    weights.clear();
    float total = 0;
    for (int x = first; x < end; ++x) {
      const double distance = (x + 0.5 - centre) / spread;
      total += weights.emplace_back(static_cast<float>(sinc(distance) * sinc(distance / kLobes)));
    }
    for (int y = 0; y < picture.height; ++y) {
      std::array<float, Picture::kChannels> sums{};
      const uint8_t* source = picture.at(first, y);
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

Picture resized(const Picture& picture, int width, int height) {
  if (picture.width == width && picture.height == height) return picture;
  return resize_and_transpose(resize_and_transpose(picture, width), height);
}

Picture flattened(Picture picture) {
  for (size_t at = 0; at < picture.bytes.size(); at += Picture::kChannels) {
    uint8_t* pixel = &picture.bytes[at];
    const int opacity = pixel[Picture::kAlpha];
    for (int c = 0; c < Picture::kAlpha; ++c) {
      pixel[c] = static_cast<uint8_t>((pixel[c] * opacity + 255 * (255 - opacity) + 127) / 255);
    }
    pixel[Picture::kAlpha] = 255;
  }
  return picture;
}

}  // namespace tandem
