#pragma once

// What the kernels share: their interface, and access to tensors.

#include <algorithm>

#include "rotation.h"
#include "tandem/kernel_pack.h"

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
Kernel* prepare_causal_convolution(const tandem_op& op);
Kernel* prepare_selective_scan(const tandem_op& op);
Kernel* prepare_entry_write(const tandem_op& op);
Kernel* prepare_entry_attention(const tandem_op& op);
Kernel* prepare_index_write(const tandem_op& op);
Kernel* prepare_index_select(const tandem_op& op);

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

// Returns how many values of a row are written together, in a tensor of this type.
constexpr int block_of(uint32_t type) { return type == TANDEM_ROTATED_Q8 ? kRotatedBlock : kBlock; }

// Returns the bytes that those values take.
constexpr int64_t block_bytes(uint32_t type) {
  if (type == TANDEM_F32) return kBlock * sizeof(float);
  return type == TANDEM_Q8 ? sizeof(tandem_q8_block) : sizeof(tandem_rotated_block);
}

// Returns how many of `all` heads the op works on, from its first_head on.
inline int heads_of(const tandem_op& op, int all) {
  return op.head_count > 0 ? op.head_count : all;
}

inline void count_skipped_keys(const tandem_step& step, int64_t keys) {
  if (step.skipped_keys != nullptr) __atomic_fetch_add(step.skipped_keys, keys, __ATOMIC_RELAXED);
}

// Whether heads of this size can be written to `output` one at a time.
inline bool takes_heads(const tandem_tensor& output, int head_dim) {
  return output.type == TANDEM_F32 || head_dim % block_of(output.type) == 0;
}

// The blocks of one row of an 8-bit tensor, in a step of `rows` rows.
template <class Block>
class BlockRow {
 public:
  BlockRow(const tandem_tensor& tensor, int row, int rows) {
    const int chunk_start = row / kChunkRows * kChunkRows;
    stride_ = std::min(kChunkRows, rows - chunk_start);
    blocks_ = static_cast<Block*>(tensor.data) +
              chunk_start * ceil_div(width(tensor), sizeof(Block::q)) + (row - chunk_start);
  }

  TANDEM_INLINE Block& operator[](int64_t block) const { return blocks_[block * stride_]; }

 private:
  Block* blocks_;
  int64_t stride_;
};

// Writes whole blocks of one row of a tensor, in a step of `rows` rows, as the tensor's type. Each
// 32 of the values lie `stride` after the 32 before them.
TANDEM_INLINE void write_row(const tandem_tensor& tensor, int row, int rows, int64_t column,
                             int64_t count, const float* values, int64_t stride = kBlock) {
  const int64_t end = column + count;
  if (tensor.type == TANDEM_F32) {
    for (; column < end; column += kBlock, values += stride)
      std::memcpy(row_of(tensor, row) + column, values, kBlock * sizeof(float));
  } else if (tensor.type == TANDEM_Q8) {
    const BlockRow<tandem_q8_block> blocks(tensor, row, rows);
    for (; column < end; column += kBlock, values += stride)
      quantize_block(values, blocks[column / kBlock]);
  } else {
    const BlockRow<tandem_rotated_block> blocks(tensor, row, rows);
    for (; column < end; column += kRotatedBlock, values += 2 * stride)
      quantize_rotated(values, values + stride, blocks[column / kRotatedBlock]);
  }
}

}  // namespace tandem::cpu
