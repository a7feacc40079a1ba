#pragma once

#include "kernel.h"

namespace tandem::cpu {

// A weight layout and the code that reads it. A weight is cut into tiles. Each holds 32 rows
// ("channels") side by side, so that a vector's lanes are separate outputs and nothing is ever
// summed across lanes.
struct Layout {
  int64_t (*bytes)(const tandem_weight& weight);
  void (*write_tile)(const tandem_weight& weight, const tandem_weight_tile& tile);
  // Dequantises one row into `out`, with its padding.
  void (*read_row)(const tandem_weight& weight, int64_t row, float* out);
  // Computes out[row][channel] for the chunk of `rows` rows of `input` that starts at `first_row`.
  void (*multiply)(const tandem_weight& weight, int64_t tile, const tandem_tensor& input,
                   int first_row, int rows, float* out);
};

// These return null if no layout fits the weight.
const Layout* find_int_layout(const tandem_weight& weight);
const Layout* find_float_layout(const tandem_weight& weight);

inline const Layout* find_layout(const tandem_weight& weight) {
  return weight.type == TANDEM_INT ? find_int_layout(weight) : find_float_layout(weight);
}

inline tandem_type input_type_of(const tandem_weight& weight) {
  if (weight.type != TANDEM_INT) return TANDEM_F32;
  return weight.rotated != 0 ? TANDEM_ROTATED_Q8 : TANDEM_Q8;
}

// Whether there is a layout for `weight`, and it reads inputs of this type.
inline bool multiplies(const tandem_weight& weight, uint32_t input_type) {
  return find_layout(weight) != nullptr && input_type == input_type_of(weight);
}

// The floats that `Layout::multiply` may write.
inline constexpr int kTileFloats = kChunkRows * kBlock;

// Adds a tile's part of `bias`, unless that is null, to each row of the tile's products.
inline void add_bias(const tandem_tensor* bias, int64_t tile, int rows, float* products) {
  if (bias == nullptr) return;
  const float* values = row_of(bias) + tile * kBlock;
  for (int at = 0; at < rows * kBlock; at += kLanes) {
    store(products + at, load<Floats>(products + at) + load<Floats>(values + at % kBlock));
  }
}

// Returns how far ahead float weights are prefetched. With 512-bit vectors, one row of wide values
// is so little work that the CPU runs ahead by itself, and its hardware prefetcher works best when
// left in front.
constexpr int prefetch_distance(bool one_row) {
  return !one_row ? 12288 : kLanes == 16 ? 2048 : 8192;
}
inline constexpr int kCacheLine = 64;

// Prefetches only into the L2 cache, which can have far more misses in flight than L1. The address
// may lie past the end of the weight, so it is computed as an integer.
TANDEM_INLINE void prefetch(const void* base, int64_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* address = reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + offset);
  __builtin_prefetch(address, 0, 2);
}

}  // namespace tandem::cpu
