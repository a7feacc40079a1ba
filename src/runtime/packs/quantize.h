#pragma once

#include <span>

#include "formats/dtype.h"

namespace tandem {

// Rounds a row of whole blocks to q8_0, q4_0 or a rotated type. Below
// eight bits, each block's scale is the one of least squared error among several. A value that is
// not finite makes its block's scale so too.
void quantize_row(std::span<const float> row, DType target, const IntRow& out);

// Rotates each whole block of a row, as a rotated type does before it rounds.
void rotate_row(std::span<float> row);

}  // namespace tandem
