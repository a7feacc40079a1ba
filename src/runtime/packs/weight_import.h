#pragma once

#include "formats/tensor.h"
#include "runtime/graph/weights.h"

namespace tandem {

// Imports a file's matrix into the store as `target`: its own type, which keeps every value, or
// f32, bf16, q8_0 or q4_0. In every function here, a value that is not finite is an Error.
const Weight& import_matrix(WeightStore& store, const Tensor& tensor, DType target);

// Returns a source of the tensor's converted rows, for a stack. The source keeps the tensor alive.
RowSource rows_as(Tensor tensor, DType target);

// Imports a convolution, whose rows are [inputs][taps], in its own float type.
const Weight& import_convolution(WeightStore& store, const Tensor& tensor, int taps);

// Returns the values of one of a tensor's rows.
std::vector<float> read_vector(const Tensor& tensor, int64_t row = 0);

// Quantises a matrix of whole blocks, for inputs that are quantised under TANDEM_MIXED. The product
// stays the same, but an outlier in the input does not make the rest of its block coarse.
const Weight& import_mixed_matrix(WeightStore& store, const Tensor& tensor, DType target);

}  // namespace tandem
