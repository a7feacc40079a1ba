#pragma once

#include "formats/tensor.h"
#include "runtime/graph/weights.h"

namespace tandem {

// Imports a file's matrix into the store as `target`: its own type, which keeps every value, or
// f32, bf16 or one that quantize_row() takes. In every function here, a value that is not finite is
// an Error.
Weight& import_matrix(WeightStore& store, const Tensor& tensor, DType target,
                      const MatrixOptions& options = {});
// Does the same, and fills the weight's row_squares.
Weight& import_measured_matrix(WeightStore& store, const Tensor& tensor, DType target);

// Returns a source of the tensor's converted rows, for a stack. The source keeps the tensor alive.
RowSource rows_as(Tensor tensor, DType target);

// Imports a convolution, whose rows are [inputs][taps], in its own float type.
const Weight& import_convolution(WeightStore& store, const Tensor& tensor, int taps);

// Returns the values of one of a tensor's rows.
std::vector<float> read_vector(const Tensor& tensor, int64_t row = 0);

}  // namespace tandem
