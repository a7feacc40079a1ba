#pragma once

#include "train/compute.h"

// The derivatives of the ops that compute each row independently. Each takes the gradient `dy` of
// the op's result, and adds to the gradients of its operands.
namespace tandem::train {

// `dx` may be empty. The gain's width is that of a head, or of the row.
void norm_backward(const Compute& compute, const Matrix& x, const Matrix& gain, float epsilon,
                   const Matrix& dy, const Matrix& dx, const Matrix& dgain);

void silu_backward(const Compute& compute, const Matrix& x, const Matrix& y, const Matrix& dy,
                   const Matrix& dx);

// Computes the gradient of one factor, given the other factor.
void multiply_backward(const Compute& compute, const Matrix& other, const Matrix& dy,
                       const Matrix& dx);

void rope_backward(const Compute& compute, const Matrix& table, const Matrix& dy, const Matrix& dx);

// Computes the gradient of an operand that was copied to the result's columns from `first_column`
// on.
void copy_backward(const Compute& compute, int64_t first_column, const Matrix& dy,
                   const Matrix& dx);

void select_backward(const Compute& compute, std::span<const int32_t> rows, const Matrix& dy,
                     const Matrix& dx);

// Returns 1 / the root mean square.
float inverse_rms(std::span<const float> x, float epsilon);

}  // namespace tandem::train
