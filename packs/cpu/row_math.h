#pragma once

// Norms and rotations of one row or one head, shared by the plain ops and the fused ones.

#include "kernel.h"

namespace tandem::cpu {

// out = x / rms * gain, plus `bias` unless it is null. `center` first subtracts the mean. Touches
// exactly `count` values, and `out` may be `x`.
void normalize(const float* x, int64_t count, const float* gain, const float* bias, float epsilon,
               bool center, float* out);

float sum_of(const float* x, int64_t count);
float sum_of_squares(const float* x, int64_t count);

// Applies RoPE in place, rotating the pairs (i, i + count / 2).
void rotate(float* head, int64_t count, const float* table);

// Copies one head of input 0 (queries or keys), zero-padded, and applies the op's fused norm and
// RoPE.
void load_head(const tandem_op& op, int row, int head, float* out);

// Writes one head, from its padded values, to a row of `output` in a step of `rows` rows.
void store_head(const tandem_tensor& output, int row, int rows, int head, int head_dim,
                const float* values);

// One row of TANDEM_OP_ROPE_TABLE, from `count` frequencies.
void fill_rope_table(int position, const float* frequencies, int64_t count, float scale,
                     float* table);

}  // namespace tandem::cpu
