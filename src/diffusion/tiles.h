#pragma once

#include <functional>

#include "diffusion/float_image.h"

namespace tandem::diffusion {

// Converts overlapping square tiles, and fades each into its neighbours, as diffusers' VAE does. A
// tile of `side` becomes one of `converted_side`.
FloatImage convert_in_tiles(const FloatImage& input, int side, int converted_side,
                            const std::function<FloatImage(const FloatImage&)>& convert);

}  // namespace tandem::diffusion
