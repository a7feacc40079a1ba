// The arithmetic here rounds as transformers' processors do, since models were trained on that.

#include "media/image_layout.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace tandem {
namespace {

constexpr int64_t kLowDetailPixels = 512 * 512;
constexpr int kMostAspect = 200;

int down_to(double length, int unit) { return static_cast<int>(length / unit) * unit; }
int up_to(double length, int unit) { return static_cast<int>(std::ceil(length / unit)) * unit; }

// Returns the size of the same shape whose longer side is `longest`. `round` adjusts the other.
ImageSize with_longest_side(ImageSize size, int longest, const auto& round) {
  const double aspect = static_cast<double>(size.width) / size.height;
  if (size.width >= size.height)
    return {longest, round(static_cast<int>(static_cast<double>(longest) / aspect))};
  return {round(static_cast<int>(longest * aspect)), longest};
}

ImageLayout in_tiles(ImageSize size, bool low_detail, const ImageRules& rules) {
  const int side = rules.tile_side;
  const int longest = low_detail ? side : static_cast<int>(std::sqrt(rules.most_pixels));
  const ImageSize scaled =
      with_longest_side(size, longest, [](int other) { return std::max(other + other % 2, 1); });
  const ImageSize whole =
      with_longest_side(scaled, up_to(std::max(scaled.width, scaled.height), side),
                        [&](int other) { return up_to(std::max(other, 1), side); });
  return {scaled, rules.splits ? whole : ImageSize{side, side}, {side, side}};
}

ImageSize within_area(ImageSize size, int unit, double least, double most) {
  const auto each_side = [&](const auto& fit) {
    return ImageSize{fit(size.width), fit(size.height)};
  };
  const ImageSize nearest =
      each_side([&](double side) { return static_cast<int>(std::nearbyint(side / unit)) * unit; });
  const auto pixels = static_cast<double>(size.pixels());
  if (static_cast<double>(nearest.pixels()) > most) {
    return each_side([&](double side) {
      return std::max(unit, down_to(side / std::sqrt(pixels / most), unit));
    });
  }
  if (static_cast<double>(nearest.pixels()) >= least) return nearest;
  return each_side([&](double side) { return up_to(side * std::sqrt(least / pixels), unit); });
}

ImageSize filling_budget(ImageSize size, int unit, double most) {
  const double factor = std::sqrt(most / static_cast<double>(size.pixels()));
  const ImageSize fitted{down_to(factor * size.width, unit), down_to(factor * size.height, unit)};
  const int longest = down_to(most / unit, unit);
  if (fitted.pixels() > 0) return fitted;
  if (size.width >= size.height) return {std::min(size.width / size.height * unit, longest), unit};
  return {unit, std::min(size.height / size.width * unit, longest)};
}

ImageSize as_one_tile(ImageSize size, bool low_detail, const ImageRules& rules,
                      std::string_view name) {
  if (rules.fit == ImageRules::Fit::square) return {rules.tile_side, rules.tile_side};
  const auto most = static_cast<double>(low_detail ? std::min(rules.most_pixels, kLowDetailPixels)
                                                   : rules.most_pixels);
  if (rules.fit == ImageRules::Fit::budget) return filling_budget(size, rules.token_side, most);
  if (std::max(size.width, size.height) > kMostAspect * std::min(size.width, size.height)) {
    fail<RequestError>(
        "{} is {}x{}, and this model takes no side over {} times the other. Crop it.", name,
        size.width, size.height, kMostAspect);
  }
  return within_area(size, rules.token_side,
                     std::clamp(static_cast<double>(rules.least_pixels), 1.0, most), most);
}

}  // namespace

void ImageRules::set_most_tokens(int tokens) {
  most_pixels = int64_t{tokens} * token_side * token_side;
  if (fit != Fit::tiles) return;
  const int64_t tile = int64_t{tile_side} * tile_side;
  const auto across = static_cast<int>(std::sqrt(std::max<int64_t>(most_pixels / tile - 1, 1)));
  most_pixels = tile * across * across;
}

ImageLayout ImageLayout::of(ImageSize size, bool low_detail, const ImageRules& rules,
                            std::string_view name) {
  ImageLayout layout;
  if (rules.fit == ImageRules::Fit::tiles) {
    layout = in_tiles(size, low_detail, rules);
  } else {
    layout.scaled = layout.whole = layout.tile = as_one_tile(size, low_detail, rules, name);
  }
  layout.rows = layout.tile.height / rules.token_side;
  layout.columns = layout.tile.width / rules.token_side;
  return layout;
}

std::vector<Image> ImageLayout::cut(Image image, Filter filter) const {
  image = resized(flattened(std::move(image)), scaled.width, scaled.height, filter);
  image = resized(std::move(image), whole.width, whole.height, filter);
  std::vector<Image> all;
  for (int index = 0; index + 1 < tiles(); ++index) {
    Image& piece = all.emplace_back(tile.width, tile.height);
    const int left = index % tiles_across() * tile.width;
    const int top = index / tiles_across() * tile.height;
    for (int y = 0; y < tile.height; ++y)
      std::copy_n(image.at(left, top + y), tile.width * Image::kChannels, piece.at(0, y));
  }
  all.push_back(resized(std::move(image), tile.width, tile.height, filter));
  return all;
}

}  // namespace tandem
