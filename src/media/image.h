#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tandem {

struct ImageSize {
  int width = 0;
  int height = 0;

  [[nodiscard]] int64_t pixels() const { return int64_t{width} * height; }
  bool operator==(const ImageSize&) const = default;
};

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

// The numbers are Pillow's, which models' settings use.
enum class Filter : uint8_t { lanczos = 1, bilinear = 2, bicubic = 3 };

// Gives the same bytes as Pillow. Each channel is filtered separately.
Image resized(Image image, int width, int height, Filter filter = Filter::lanczos);

// Composites the image over white.
Image flattened(Image image);

}  // namespace tandem
