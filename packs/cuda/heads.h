#pragma once

// What KV_WRITE and ATTENTION share: heads with their fused norm and RoPE, and tiles of pages.

#include "rows.h"

namespace tandem::cuda {

// Returns one dimension of a head after RoPE. `value(i)` gives the head's dimensions, and `table`
// is its position's row of the RoPE table.
template <class Value>
__device__ float turned(const Value& value, int dim, const float* table, int table_width) {
  if (dim >= table_width) return value(dim);
  const int half = table_width / 2;
  if (dim < half) return value(dim) * table[dim] - value(dim + half) * table[half + dim];
  return value(dim) * table[dim - half] + value(dim - half) * table[dim];
}

struct Heads {
  Heads(const tandem_tensor* input, int dims) : rows(input), head_dim(dims) {}
  explicit Heads(const tandem_op& op)
      : rows(op.inputs[0]),
        table(op.inputs[1]),
        gain(floats_of(op.vectors[0])),
        head_dim(op.head_dim),
        epsilon(op.epsilon) {}

  Rows rows;
  Rows table;
  const float* gain = nullptr;
  int head_dim;
  float epsilon = 0;
};

class Head {
 public:
  // All the lanes of a warp must construct it together.
  __device__ Head(const Heads& heads, int row, int head)
      : heads_(heads), row_(row), values_(heads.rows.floats(row) + head * heads.head_dim) {
    if (heads.gain == nullptr) return;
    float squares = 0;
    for (int dim = lane_index(); dim < heads.head_dim; dim += kWarp) {
      squares = fmaf(values_[dim], values_[dim], squares);
    }
    inverse_ = 1 / sqrtf(warp_sum(squares) / static_cast<float>(heads.head_dim) + heads.epsilon);
  }

  // Returns zero in the padding.
  __device__ float operator[](int dim) const {
    if (dim >= heads_.head_dim) return 0;
    const auto normalized = [this](int i) {
      return heads_.gain == nullptr ? values_[i] : values_[i] * inverse_ * heads_.gain[i];
    };
    if (heads_.table.data == nullptr) return normalized(dim);
    return turned(normalized, dim, heads_.table.floats(row_), heads_.table.width);
  }

 private:
  const Heads& heads_;
  int row_;
  const float* values_;
  float inverse_ = 1;
};

enum class Side : uint8_t { keys, values };

inline constexpr int kTileValues = kWarp * kWarp;

// Where a layer lies in the pages. tandem_kv_layer describes their layout.
struct Cache {
  explicit Cache(const tandem_kv_layer& kv)
      : offset(kv.offset),
        lane(static_cast<int>(kv.lane)),
        type(kv.type),
        strips(ceil_div(kv.head_dim, kWarp)),
        tile_bytes(static_cast<int>(tandem_kv_tile_bytes(kv.type))) {}

  // Returns the first of the `strips` tiles of keys or values, in page number `index` of the
  // sequence whose page table is `table`.
  [[nodiscard]] __device__ char* tiles(const Step& step, int table, int index, int head,
                                       Side side) const {
    const int64_t page = step.tables[table + index * step.lanes + lane];
    return step.pages + page * step.page_bytes + offset +
           (2 * head + (side == Side::values ? 1 : 0)) * strips * tile_bytes;
  }

  int64_t offset;
  int lane;
  uint32_t type;
  int strips;
  int tile_bytes;
};

}  // namespace tandem::cuda
