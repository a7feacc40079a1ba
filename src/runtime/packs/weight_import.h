#pragma once

#include "formats/checkpoint.h"
#include "runtime/graph/weights.h"

namespace tandem {

// Brings a file's matrix into the store as `target`: its own type, which keeps every value, or
// f32, bf16, q8_0 or q4_0. Here and below, a value that is not finite is an Error.
const Weight& import_matrix(WeightStore& store, const Tensor& tensor, DType target);

// Its rows alone, for a stack. The source holds on to the tensor.
RowSource rows_as(Tensor tensor, DType target);

// A convolution, whose rows are [inputs][taps], in its own float type.
const Weight& import_convolution(WeightStore& store, const Tensor& tensor, int taps);

// The values of one of a tensor's rows.
std::vector<float> read_vector(const Tensor& tensor, int64_t row = 0);

// Quantises a matrix of whole blocks, for inputs that are quantised under TANDEM_MIXED. The product
// stays the same, but an input's one large value no longer makes the rest of its block coarse.
const Weight& import_mixed_matrix(WeightStore& store, const Tensor& tensor, DType target);

}  // namespace tandem
