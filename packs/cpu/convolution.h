#pragma once

// Code shared by the direct and the Winograd form of TANDEM_OP_CONVOLVE.

#include "kernel.h"

namespace tandem::cpu {

// Returns the input pixel at (y, x) after any 2× upsampling, or null past the image's edge.
inline const float* window_source(const tandem_op& op, int64_t y, int64_t x) {
  const tandem_tensor& input = *op.inputs[0];
  const int shift = (op.flags & TANDEM_DOUBLING) != 0 ? 1 : 0;
  const int64_t* bounds = shift > 0 ? op.outputs[0]->shape : input.shape;
  if (y < 0 || y >= bounds[0] || x < 0 || x >= bounds[1]) return nullptr;
  return row_of(input, (y >> shift) * input.shape[1] + (x >> shift));
}

// 32 rows of one of the op's weights.
struct WeightTile {
  int weight;
  int64_t index;
};

// Applies the fused ops to one pixel's sums, and stores them. `gated` holds the sums that a gate
// multiplies, or is null.
TANDEM_INLINE void finish_pixel(const tandem_op& op, WeightTile tile, int64_t pixel,
                                const float* sums, const float* gated) {
  const int64_t channel = tile.index * kBlock;
  const auto biased = [&](int weight, const float* sum, int at) TANDEM_INLINED {
    const float* bias = row_of(op.vectors[weight]);
    const auto value = load<Floats>(sum + at);
    return bias == nullptr ? value : value + load<Floats>(bias + channel + at);
  };
  const float* residual = addend_of(op.inputs[1], pixel);
  float* out = row_of(*op.outputs[tile.weight], pixel) + channel;
  for (int at = 0; at < kBlock; at += kLanes) {
    Floats value = activate(op.activation, biased(tile.weight, sums, at));
    if (gated != nullptr) value *= biased(1, gated, at);
    if (residual != nullptr) value += load<Floats>(residual + channel + at);
    store(out + at, value);
  }
}

// Prepares a convolution with a 3×3 window, a stride of 1 and one weight.
Kernel* prepare_winograd(const tandem_op& op);

}  // namespace tandem::cpu
