#include "diffusion/float_image.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace tandem::diffusion {

FloatImage weighted_sum(std::initializer_list<Term> terms) {
  FloatImage sum(terms.begin()->image.extent, terms.begin()->image.channels);
  for (size_t i = 0; i < sum.values.size(); ++i) {
    double total = 0;
    for (const Term& term : terms) total += term.factor * term.image.values[i];
    sum.values[i] = static_cast<float>(total);
  }
  return sum;
}

FloatImage colours_of(const Image& image) {
  FloatImage colours({image.height, image.width}, Image::kAlpha);
  for (int pixel = 0; pixel < colours.extent.pixels(); ++pixel) {
    std::transform(image.at(pixel, 0), image.at(pixel, 0) + colours.channels, colours.at(0, pixel),
                   [](uint8_t byte) { return static_cast<float>(byte) / 255 * 2 - 1; });
  }
  return colours;
}

Image image_of(const FloatImage& colours) {
  if (!std::ranges::all_of(colours.values, [](float value) { return std::isfinite(value); })) {
    fail("the model's values overflowed. Lower the guidance, or check the model's files.");
  }
  Image image(colours.extent.width, colours.extent.height);
  for (int pixel = 0; pixel < colours.extent.pixels(); ++pixel) {
    uint8_t* opacity = std::transform(colours.at(0, pixel), colours.at(0, pixel) + colours.channels,
                                      image.at(pixel, 0), [](float value) {
                                        return static_cast<uint8_t>(std::nearbyint(
                                            255 * std::clamp(value / 2 + 0.5F, 0.0F, 1.0F)));
                                      });
    *opacity = 255;
  }
  return image;
}

}  // namespace tandem::diffusion
