// TANDEM_OP_NORM. A block of threads takes one row, or one head of it.

#include "rows.h"

namespace tandem::cuda {
namespace {

constexpr int kNormThreads = 1024;

struct Normalization {
  Rows in;
  Rows out;
  const float* gain;
  const float* bias;
  const int32_t* rows;
  int length;
  float epsilon;
  bool centers;
};

__device__ float block_sum(float value) {
  __shared__ float sums[kNormThreads / kWarp];
  value = warp_sum(value);
  __syncthreads();  // Another thread may still be reading an earlier sum.
  if (lane_index() == 0) sums[warp_index()] = value;
  __syncthreads();
  return warp_sum(lane_index() < static_cast<int>(blockDim.x) / kWarp ? sums[lane_index()] : 0);
}

TANDEM_KERNEL(kNormThreads) normalize(TANDEM_ARGUMENTS(Normalization) norm) {
  const int row = static_cast<int>(blockIdx.x);
  if (row >= *norm.rows) return;
  const int threads = static_cast<int>(blockDim.x);
  const int first = static_cast<int>(blockIdx.y) * norm.length;
  const float* values = norm.in.floats(row) + first;
  const auto length = static_cast<float>(norm.length);

  float mean = 0;
  if (norm.centers) {
    for (int i = thread_index(); i < norm.length; i += threads) mean += values[i];
    mean = block_sum(mean) / length;
  }
  float squares = 0;
  for (int i = thread_index(); i < norm.length; i += threads) {
    squares = fmaf(values[i] - mean, values[i] - mean, squares);
  }
  const float inverse = 1 / sqrtf(block_sum(squares) / length + norm.epsilon);

  const int written = blockIdx.y + 1 == gridDim.y ? norm.out.stride - first : norm.length;
  for (int i = thread_index(); i < written; i += threads) {
    float value = 0;
    if (i < norm.length) {
      value = (values[i] - mean) * inverse * norm.gain[i];
      if (norm.bias != nullptr) value += norm.bias[i];
    }
    norm.out.write(row, first + i, value);
  }
}

class Norm final : public Kernel {
 public:
  using Kernel::Kernel;

  void queue(const tandem_task& task) const override {
    const Rows in(op_.inputs[0]);
    const int length = op_.head_dim > 0 ? op_.head_dim : in.width;
    // One warp sums a head, in the same order as the norms that are fused into attention.
    const int threads = op_.head_dim > 0 ? kWarp : std::min(padded(length), kNormThreads);
    launch(normalize, dim3(rows(*task.step), in.width / length), threads,
           Normalization{in, Rows(op_.outputs[0]), floats_of(op_.vectors[0]),
                         floats_of(op_.vectors[1]), Device::get().step().row_count_for(op_), length,
                         op_.epsilon, (op_.flags & TANDEM_CENTER) != 0});
  }
};

}  // namespace

KernelPtr prepare_norm(const tandem_op& op) { return std::make_unique<Norm>(op); }

}  // namespace tandem::cuda
