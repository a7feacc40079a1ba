#pragma once

// Register tiles of integer sums, for codes that are read from memory.

#include "vector_math.h"

namespace tandem::cpu {

// Calls body(r, v) for each row and vector of a tile. Plain loops compile several times as fast as
// unroll().
template <int Rows, int Vectors>
TANDEM_INLINE void for_each_sum(const auto& body) {
#pragma GCC unroll 16
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 16
    for (int v = 0; v < Vectors; ++v) body(r, v);
  }
}

// Covers the rows [begin, end) with tiles that halve in height, by calling tile(height, first row).
template <int Rows = kPanelRows>
TANDEM_INLINE void for_each_row_tile(int begin, int end, const auto& tile) {
#pragma GCC unroll 1
  for (; begin + Rows <= end; begin += Rows) tile(std::integral_constant<int, Rows>{}, begin);
  if constexpr (Rows > 1) for_each_row_tile<Rows / 2>(begin, end, tile);
}

}  // namespace tandem::cpu
