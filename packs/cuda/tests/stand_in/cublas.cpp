// The cuBLAS functions that the pack calls. They are column-major, as its manual defines them.

#include <cublas_v2.h>

#include <bit>
#include <numeric>

#include "state.h"

struct cublasContext {
  cudaStream_t stream = nullptr;
  bool has_workspace = false;
};

namespace {

cublasStatus_t blas_status(cudaError_t status) {
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

struct ColumnMajor {
  const void* data;
  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int64_t leading;

  [[nodiscard]] bool lies_in(const stand_in::Arena& arena) const {
    const int64_t size = type == CUDA_R_32F ? 4 : 2;
    return leading >= rows && arena.holds(data, ((columns - 1) * leading + rows) * size);
  }

  [[nodiscard]] std::vector<float> column(int64_t index) const {
    std::vector<float> values(rows);
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t at = index * leading + row;
      values[row] =
          type == CUDA_R_32F
              ? static_cast<const float*>(data)[at]
              : std::bit_cast<float>(uint32_t{static_cast<const uint16_t*>(data)[at]} << 16);
    }
    return values;
  }
};

// c = transpose(a) * b
void multiply(const ColumnMajor& a, const ColumnMajor& b, float* c, int64_t leading) {
  std::vector<std::vector<float>> others(b.columns);
  for (int64_t j = 0; j < b.columns; ++j) others[j] = b.column(j);
  for (int64_t i = 0; i < a.columns; ++i) {
    const std::vector<float> own = a.column(i);
    for (int64_t j = 0; j < b.columns; ++j) {
      c[j * leading + i] = std::transform_reduce(own.begin(), own.end(), others[j].begin(), 0.0F);
    }
  }
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
const char* cublasGetStatusString(cublasStatus_t status) {
  return cudaGetErrorString(status == CUBLAS_STATUS_EXECUTION_FAILED ? cudaErrorUnknown
                                                                     : cudaErrorInvalidValue);
}

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  static cublasContext context;
  *handle = &context;
  return blas_status(stand_in::Call("cublasCreate").status);
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {stream, false};
  return blas_status(stand_in::Call("cublasSetStream").status);
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t bytes) {
  const stand_in::Call call("cublasSetWorkspace");
  handle->has_workspace = call.state.arena.holds(workspace, bytes);
  return blas_status(call.status);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t turn_a,
                            cublasOperation_t turn_b, int m, int n, int k, const void* alpha,
                            const void* a, cudaDataType a_type, int a_leading, const void* b,
                            cudaDataType b_type, int b_leading, const void* beta, void* c,
                            cudaDataType c_type, int c_leading, cublasComputeType_t compute,
                            cublasGemmAlgo_t /*algorithm*/) {
  // Without a workspace from the caller, the real function would allocate.
  const stand_in::Call call("cublasGemmEx", handle->has_workspace ? stand_in::InCapture::its_thread
                                                                  : stand_in::InCapture::nobody);
  if (call.status != cudaSuccess) return blas_status(call.status);
  if (turn_a != CUBLAS_OP_T || turn_b != CUBLAS_OP_N || a_type != b_type ||
      (a_type != CUDA_R_32F && a_type != CUDA_R_16BF) || c_type != CUDA_R_32F ||
      compute != CUBLAS_COMPUTE_32F || *static_cast<const float*>(alpha) != 1 ||
      *static_cast<const float*>(beta) != 0) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  const ColumnMajor left{a, a_type, k, m, a_leading};
  const ColumnMajor right{b, b_type, k, n, b_leading};
  const ColumnMajor out{c, c_type, m, n, c_leading};
  for (const ColumnMajor& matrix : {left, right, out}) {
    if (!matrix.lies_in(call.state.arena)) return CUBLAS_STATUS_INVALID_VALUE;
  }
  return blas_status(call.state.queue(
      handle->stream, [=] { multiply(left, right, static_cast<float*>(c), c_leading); }));
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
