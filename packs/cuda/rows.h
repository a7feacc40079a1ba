#pragma once

// Activations, and elementwise kernels over them.

#include "warp.h"

namespace tandem::cuda {

// A tensor. A Q8 row takes the bytes that the ABI gives it, but as three planes with 16 bytes for
// each block: the first half's codes, the second half's, and then the floats {scale, scale * the
// first half's sum, scale * the second half's sum, 0}.
struct Rows {
  Rows() = default;
  // An absent operand has no data.
  explicit Rows(const tandem_tensor* tensor) {
    if (tensor == nullptr) return;
    data = static_cast<char*>(tensor->data);
    width = width_of(*tensor);
    stride = padded(width);
    is_q8 = tensor->type == TANDEM_Q8;
  }

  [[nodiscard]] __device__ float* floats(int row) const {
    return reinterpret_cast<float*>(data) + int64_t{row} * stride;
  }
  [[nodiscard]] __device__ char* plane(int row, int which) const {
    return data + (int64_t{row} * 3 + which) * (stride / 2);
  }

  // Reads one value of a float or a Q8 tensor.
  [[nodiscard]] __device__ float read(int row, int column) const {
    if (!is_q8) return floats(row)[column];
    const int block = column / kWarp;
    const char* codes = plane(row, column % kWarp / 16) + block * 16;
    return static_cast<float>(reinterpret_cast<const int8_t*>(codes)[column % 16]) *
           reinterpret_cast<const float*>(plane(row, 2))[block * 4];
  }

  // For Q8, a whole warp writes a block together.
  __device__ void write(int row, int column, float value) const {
    if (!is_q8) {
      floats(row)[column] = value;
      return;
    }
    const Rounded rounded = round_in_warp(value);
    const int half = lane_index() / 16;
    const int block = column / kWarp;
    plane(row, half)[block * 16 + column % 16] = static_cast<char>(rounded.code);
    const int first = __reduce_add_sync(kAllLanes, half == 0 ? rounded.code : 0);
    const int second = __reduce_add_sync(kAllLanes, half == 1 ? rounded.code : 0);
    if (lane_index() != 0) return;
    reinterpret_cast<float4*>(plane(row, 2))[block] =
        make_float4(rounded.scale, rounded.scale * static_cast<float>(first),
                    rounded.scale * static_cast<float>(second), 0);
  }

  char* data = nullptr;
  int width = 0;
  int stride = 0;
  bool is_q8 = false;
};
static_assert(sizeof(tandem_q8_block) == 3 * 16);

// Returns null for an absent operand.
inline const float* floats_of(const tandem_tensor* tensor) {
  return tensor == nullptr ? nullptr : static_cast<const float*>(tensor->data);
}

__device__ inline float activate(uint32_t activation, float x) {
  if (activation == TANDEM_IDENTITY) return x;
  if (activation == TANDEM_RELU) return x < 0 ? 0 : x;
  if (activation == TANDEM_GELU_ERF) return 0.5F * x * (1 + erff(x * 0.707106781F));
  // 0.5 (1 + tanh u) is the sigmoid of 2u.
  const float argument = activation == TANDEM_GELU_TANH
                             ? x * fmaf(x * x, 0.0713548163F, 1.59576912F)
                         : activation == TANDEM_GELU_QUICK ? x * 1.702F
                                                           : x;
  return (activation == TANDEM_SIGMOID ? 1 : x) / (expf(-argument) + 1);
}

inline constexpr int kMapThreads = 256;

template <class Value>
struct Mapping {
  Value value;
  Rows out;
  const int32_t* rows;
};

template <class Value>
TANDEM_KERNEL(kMapThreads)
map_values(TANDEM_ARGUMENTS(Mapping<Value>) map) {
  const int column = index_in_grid();
  const int row = static_cast<int>(blockIdx.y);
  if (column >= map.out.stride || row >= *map.rows) return;
  map.out.write(row, column, column < map.out.width ? map.value(row, column) : 0);
}

// Queues out[row][column] = value(row, column), with the padding.
template <class Value>
void map_rows(const tandem_op& op, int rows, const Rows& out, const Value& value) {
  launch(map_values<Value>, dim3(ceil_div(out.stride, kMapThreads), rows),
         std::min(out.stride, kMapThreads),
         Mapping<Value>{value, out, Device::get().step().row_count_for(op)});
}

}  // namespace tandem::cuda
