#pragma once

// A matrix unit multiplies blocks of bytes faster than Dot does, given enough rows. An instruction
// set that has one defines TANDEM_HAS_MATRIX_UNIT, kMatrixRows (the fewest rows that it takes) and
// this class:
//
//   MatrixUnit(depth)
//     The depth is a multiple of 32, up to 512. A thread has one unit at a time.
//   multiply<SignedCodes>(count, rows, stride, operands, take)
//     For each product i below `count`, operands(i) gives its MatrixOperands. The unit calls
//     take(i, row, vector, dots) once for each row and each vector of the 32 lanes, with exact
//     sums, and finishes with one product before it takes from the next.

#include "vector_math.h"

namespace tandem::cpu {

struct MatrixOperands {
  const int8_t* rows;  // Each has `depth` bytes, and lies `stride` after the one before.
  const void* codes;   // [depth / 4][32 lanes][4]
};

}  // namespace tandem::cpu
