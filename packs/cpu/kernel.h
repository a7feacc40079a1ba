#pragma once

// What the kernels share: their interface, and access to tensors.

#include <algorithm>

#include "tandem/kernel_pack.h"
#include "vector_math.h"

namespace tandem::cpu {

inline bool is_image(const tandem_tensor* tensor) { return tensor != nullptr && tensor->rank == 3; }
inline int64_t pixels(const tandem_tensor& image) { return image.shape[0] * image.shape[1]; }

// A prepared op. See tandem_kernel for phases, scratch and workspace.
class Kernel {
 public:
  explicit Kernel(const tandem_op& op) : op_(op) {}
  virtual ~Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  virtual void describe(tandem_kernel& /*kernel*/) const {}
  [[nodiscard]] virtual int64_t count_tasks(const tandem_step& step, int phase) const = 0;
  virtual void run(const tandem_task& task) const = 0;

 protected:
  [[nodiscard]] int rows(const tandem_step& step) const {
    if (is_image(op_.outputs[0])) return static_cast<int>(pixels(*op_.outputs[0]));
    return (op_.flags & TANDEM_OUTPUT_ROWS) != 0 ? step.output_rows : step.rows;
  }

  const tandem_op& op_;
};

// Each of these returns null for an op that it does not support, or when memory runs out.
Kernel* prepare_row_op(const tandem_op& op);
Kernel* prepare_linear(const tandem_op& op);
Kernel* prepare_kv_write(const tandem_op& op);
Kernel* prepare_attention(const tandem_op& op);
Kernel* prepare_image_attention(const tandem_op& op);
Kernel* prepare_row_attention(const tandem_op& op);
Kernel* prepare_convolution(const tandem_op& op);
Kernel* prepare_group_norm(const tandem_op& op);
Kernel* prepare_experts(const tandem_op& op);
Kernel* prepare_delta_rule(const tandem_op& op);

inline int64_t width(const tandem_tensor& tensor) { return tensor.shape[tensor.rank - 1]; }

inline float* row_of(const tandem_tensor& tensor, int64_t row) {
  return static_cast<float*>(tensor.data) + row * padded(width(tensor));
}

// Returns a row of a float tensor, or null for an absent operand.
inline const float* row_of(const tandem_tensor* tensor, int64_t row = 0) {
  return tensor == nullptr ? nullptr : row_of(*tensor, row);
}

// Returns a row of a second operand. An image of one pixel is broadcast to every row.
inline const float* addend_of(const tandem_tensor* tensor, int64_t row) {
  return row_of(tensor, is_image(tensor) && pixels(*tensor) == 1 ? 0 : row);
}

inline int sequence_of(const tandem_step& step, int row) {
  const int32_t* next = std::upper_bound(step.first_rows, step.first_rows + step.sequences, row);
  return static_cast<int>(next - step.first_rows) - 1;
}

inline constexpr int kChunkRows = TANDEM_Q8_CHUNK_ROWS;

// The blocks of one row of a Q8 tensor, in a step of `rows` rows.
class BlockRow {
 public:
  BlockRow() = default;
  BlockRow(const tandem_tensor& tensor, int row, int rows) {
    const int chunk_start = row / kChunkRows * kChunkRows;
    stride_ = std::min(kChunkRows, rows - chunk_start);
    blocks_ = static_cast<tandem_q8_block*>(tensor.data) +
              chunk_start * ceil_div(width(tensor), kBlock) + (row - chunk_start);
  }

  TANDEM_INLINE tandem_q8_block& operator[](int64_t block) const {
    return blocks_[block * stride_];
  }

 private:
  tandem_q8_block* blocks_ = nullptr;
  int64_t stride_ = 0;
};

// Writes one row of a tensor, a block at a time, converting to the tensor's type.
class RowWriter {
 public:
  RowWriter(const tandem_tensor& tensor, int row, int rows) {
    if (tensor.type == TANDEM_F32) {
      floats_ = row_of(tensor, row);
    } else {
      blocks_ = BlockRow(tensor, row, rows);
    }
  }

  TANDEM_INLINE void write(int64_t block, const float* values) const {
    if (floats_ != nullptr) {
      std::memcpy(floats_ + block * kBlock, values, kBlock * sizeof(float));
    } else {
      quantize_block(values, blocks_[block]);
    }
  }

 private:
  float* floats_ = nullptr;
  BlockRow blocks_;
};

}  // namespace tandem::cpu
