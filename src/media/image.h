#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tandem {

// An RGBA image with one byte per channel, stored row after row.
struct Image {
  static constexpr int kChannels = 4;
  static constexpr int kAlpha = 3;

  Image() = default;
  Image(int columns, int rows)
      : width(columns), height(rows), bytes(size_t{kChannels} * columns * rows) {}

  [[nodiscard]] uint8_t* at(int64_t x, int64_t y) { return &bytes[(y * width + x) * kChannels]; }
  [[nodiscard]] const uint8_t* at(int64_t x, int64_t y) const {
    return &bytes[(y * width + x) * kChannels];
  }

  int width = 0;
  int height = 0;
  std::vector<uint8_t> bytes;
};

// Resizes with a Lanczos filter, as Pillow does. Each channel is filtered separately.
Image resized(const Image& image, int width, int height);

// Composites the image over white.
Image flattened(Image image);

}  // namespace tandem
