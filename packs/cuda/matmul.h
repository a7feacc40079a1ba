#pragma once

// The two ways to multiply an input by weights, for few rows and for many.

#include <span>

#include "layout.h"
#include "rows.h"

namespace tandem::cuda {

// The ops that are fused after a matmul.
struct Epilogue {
  [[nodiscard]] bool is_empty() const {
    return bias == nullptr && residual.data == nullptr && activation == TANDEM_IDENTITY;
  }

  [[nodiscard]] __device__ float apply(float product, int row, int column, float gate = 1) const {
    const float value =
        activate(activation, bias != nullptr ? product + bias[column] : product) * gate;
    return residual.data != nullptr ? value + residual.floats(row)[column] : value;
  }

  const float* bias = nullptr;
  Rows residual;
  uint32_t activation = TANDEM_IDENTITY;
};

struct Matmul {
  Layout weight;
  Rows out;  // The output, as floats.
  Epilogue epilogue;
};

inline constexpr int kPassRows = 8;

// Streams the weights once for every kPassRows rows, and applies the epilogues.
void multiply_few_rows(const tandem_op& op, int rows, std::span<const Matmul> matmuls);

// Computes the products with cuBLAS, and does not apply the epilogues. It writes all `rows` rows,
// even those that the step does not have.
void multiply_many_rows(const tandem_op& op, int rows, std::span<const Matmul> matmuls,
                        char* workspace);
int64_t many_rows_workspace_bytes(const tandem_op& op);

inline int64_t aligned_for_blas(int64_t bytes) { return (bytes + 255) / 256 * 256; }

}  // namespace tandem::cuda
