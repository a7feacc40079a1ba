#pragma once

#include "matmul/int_tile.h"
#include "row_tiles.h"

namespace tandem::cpu {

inline constexpr int kRotatedSteps = kRotatedBlock / 4;

// One block of a tile, unpacked for all the rows of a chunk to pass over it.
struct CodePanel {
  Words codes[kRotatedSteps][kBlockVectors];
  Floats scales[kBlockVectors];
  int32_t zero;  // What the codes exceed their levels by.
};

TANDEM_INLINE void add_scaled(Ints dot, Floats scales, const tandem_rotated_block& x, float* sum) {
  store(sum, fma(to_float(dot) * scales, broadcast(&x.scale), load<Floats>(sum)));
}

}  // namespace tandem::cpu
