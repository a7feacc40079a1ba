#pragma once

// The rotation that kernel_pack.h defines, and the rounding of rotated values to 8 bits.

#include "vector_math.h"

namespace tandem::cpu {

inline constexpr int kRotatedBlock = TANDEM_ROTATED_BLOCK;

// Both work in place, on a multiple of 32 values.
void rotate_blocks(float* values, int64_t count);
void unrotate_blocks(float* values, int64_t count);

// The operand of a dot product that all lanes share has its pairs limited. See
// tandem_rotated_block.
enum class Pairs : uint8_t { free, limited };

// Returns the largest magnitude among a multiple of 32 values, or NaN if one of them is.
float largest_magnitude(const float* values, int64_t count, Pairs pairs = Pairs::free);

// Rounds values * factor, which must fit an int8, and returns the sum of the results.
int32_t round_to_bytes(const float* values, int64_t count, float factor, int8_t* out);

struct Rounded {
  float scale;
  int32_t sum;
};

// Rounds a multiple of 32 values to [-127, 127], with one scale, as if one were at least `least`.
Rounded quantize(const float* values, int64_t count, Pairs pairs, int8_t* out, float least = 0);

// Rotates and rounds a block, whose halves may lie apart.
void quantize_rotated(const float* first_half, const float* second_half, tandem_rotated_block& out);

}  // namespace tandem::cpu
