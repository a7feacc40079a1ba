#include "diffusion/tiles.h"

#include <algorithm>

namespace tandem::diffusion {
namespace {

constexpr int kOverlapShare = 4;

struct Place {
  int top;
  int left;
};

void copy_area(const FloatImage& from, Place source, Extent area, FloatImage& to, Place target) {
  for (int y = 0; y < area.height; ++y) {
    std::copy_n(from.at(source.top + y, source.left), area.width * from.channels,
                to.at(target.top + y, target.left));
  }
}

Extent at_most(int side, Extent extent) {
  return {std::min(side, extent.height), std::min(side, extent.width)};
}

// Blends the neighbour's last rows or columns into the tile's first.
void fade_in(const FloatImage& neighbour, FloatImage& tile, int overlap, bool from_above) {
  const auto length = [&](const FloatImage& image) {
    return from_above ? image.extent.height : image.extent.width;
  };
  const int depth = std::min({overlap, length(neighbour), length(tile)});
  const int shift = length(neighbour) - depth;
  for (int y = 0; y < (from_above ? depth : tile.extent.height); ++y) {
    for (int x = 0; x < (from_above ? tile.extent.width : depth); ++x) {
      const float share = static_cast<float>(from_above ? y : x) / static_cast<float>(depth);
      const float* other = from_above ? neighbour.at(shift + y, x) : neighbour.at(y, shift + x);
      float* own = tile.at(y, x);
      for (int c = 0; c < tile.channels; ++c) own[c] = other[c] * (1 - share) + own[c] * share;
    }
  }
}

}  // namespace

FloatImage convert_in_tiles(const FloatImage& input, int side, int converted_side,
                            const std::function<FloatImage(const FloatImage&)>& convert) {
  const auto converted = [&](int length) { return length * converted_side / side; };
  const int stride = side - side / kOverlapShare;
  const int overlap = converted_side / kOverlapShare;
  const auto [height, width] = input.extent;
  FloatImage result;
  std::vector<FloatImage> above;
  for (int top = 0; top < height; top += stride) {
    std::vector<FloatImage> row;
    for (int left = 0; left < width; left += stride) {
      FloatImage piece(at_most(side, {height - top, width - left}), input.channels);
      copy_area(input, {top, left}, piece.extent, piece, {0, 0});
      FloatImage tile = convert(piece);
      if (top > 0) fade_in(above[row.size()], tile, overlap, true);
      if (left > 0) fade_in(row.back(), tile, overlap, false);
      if (result.values.empty())
        result = FloatImage({converted(height), converted(width)}, tile.channels);
      copy_area(tile, {0, 0}, at_most(converted(stride), tile.extent), result,
                {converted(top), converted(left)});
      row.push_back(std::move(tile));
    }
    above = std::move(row);
  }
  return result;
}

}  // namespace tandem::diffusion
