#pragma once

#include <functional>

#include "diffusion/grid.h"

namespace tandem::diffusion {

// Converts overlapping square tiles, and fades each into its neighbours, as diffusers' VAE does. A
// tile of `side` becomes one of `converted_side`.
Grid convert_in_tiles(const Grid& input, int side, int converted_side,
                      const std::function<Grid(const Grid&)>& convert);

}  // namespace tandem::diffusion
