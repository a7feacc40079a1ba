// TANDEM_OP_ATTENTION over the pixels of images. There are many pixels, so it pays to repack the
// keys and values first.

#include <new>

#include "query_tile.h"

namespace tandem::cpu {
namespace {

enum AttentionPhase : uint8_t { kArrange, kAttend };

// `strips` is [rows / kFloatRows][count][kFloatRows].
template <Join How>
void multiply_strips(const float* source, int64_t count, const float* strips, int rows,
                     float* sums) {
  for (int first = 0; first < rows; first += kFloatRows) {
    accumulate<How>(QueryLanes<Constant<kFloatRows>>{source, count, {}},
                    Strided<const float, Constant<1>>{strips + first * count, {}},
                    QuerySums{sums + first * kBlock, {}}, std::min(kFloatRows, rows - first));
  }
}

class ImageAttention final : public Kernel {
 public:
  explicit ImageAttention(const tandem_op& op)
      : Kernel(op),
        dim_(op.head_dim),
        heads_(width(*op.inputs[0]) / dim_),
        queries_(pixels(*op.inputs[0])),
        keys_(pixels(*op.inputs[1])),
        blocks_(ceil_div(keys_, kKeys)),
        block_floats_(kKeys * (2 * int64_t{dim_} + kFloatRows)),
        groups_(ceil_div(queries_, int64_t{kTaskTiles} * kBlock)) {}

  void describe(tandem_kernel& kernel) const override {
    kernel.phases = 2;
    kernel.scratch_bytes = QueryTile::scratch_bytes(dim_);
    kernel.workspace_bytes = heads_ * blocks_ * block_floats_ * int64_t{sizeof(float)};
  }

  [[nodiscard]] int64_t count_tasks(const tandem_step& /*step*/, int phase) const override {
    return heads_ * (phase == kArrange ? blocks_ : groups_);
  }

  void run(const tandem_task& task) const override {
    auto* packed = static_cast<float*>(task.workspace);
    if (task.phase == kArrange) {
      pack(task.index / blocks_, task.index % blocks_, packed + task.index * block_floats_);
      return;
    }
    const int64_t head = task.index / groups_;
    const int64_t first = task.index % groups_ * kTaskTiles * kBlock;
    const int64_t count = std::min<int64_t>(kTaskTiles, ceil_div(queries_ - first, kBlock));
    QueryTile tiles[kTaskTiles];
    for (int t = 0; t < count; ++t) {
      const int64_t pixel = first + t * kBlock;
      tiles[t] = {op_,   task,
                  t,     head_of(*op_.inputs[0], pixel, head * dim_),
                  pixel, static_cast<int>(std::min<int64_t>(kBlock, queries_ - pixel))};
    }
    for (int64_t block = 0; block < blocks_; ++block) {
      for (int t = 0; t < count; ++t) {
        attend(tiles[t], block, packed + (head * blocks_ + block) * block_floats_);
      }
    }
    for (int t = 0; t < count; ++t) end_tile(head, tiles[t]);
  }

 private:
  [[nodiscard]] int keys_in(int64_t block) const {
    return static_cast<int>(std::min<int64_t>(kKeys, keys_ - block * kKeys));
  }

  // Writes the strips of keys, and then the strips of the values' dimensions.
  void pack(int64_t head, int64_t block, float* out) const {
    const int count = keys_in(block);
    float* values = out + kKeys * dim_;
    for (int key = 0; key < count; ++key) {
      const float* k = row_of(op_.inputs[1], block * kKeys + key) + head * dim_;
      const float* v = row_of(op_.inputs[2], block * kKeys + key) + head * dim_;
      float* strip = out + key / kFloatRows * kFloatRows * dim_ + key % kFloatRows;
      for (int d = 0; d < dim_; ++d) strip[d * kFloatRows] = k[d];
      for (int d = 0; d < dim_; d += kFloatRows) {
        std::copy_n(v + d, std::min(kFloatRows, dim_ - d), values + d * count + key * kFloatRows);
      }
    }
  }

  void attend(const QueryTile& tile, int64_t block, const float* packed) const {
    const int count = keys_in(block);
    tile.attend(
        block * kKeys, count,
        [&](const float* queries, float* scores) {
          multiply_strips<Join::from_zero>(queries, dim_, packed, count, scores);
        },
        [&](const float* weights, float* outputs) {
          multiply_strips<Join::as_subtotal>(weights, count, packed + kKeys * dim_, dim_, outputs);
        });
  }

  void end_tile(int64_t head, const QueryTile& tile) const {
    const tandem_tensor& output = *op_.outputs[0];
    const Strided<float> results = tile.results();
    for (int lane = 0; lane < tile.count(); ++lane) {
      float* row = row_of(output, tile.position() + lane);
      std::copy_n(results.row(lane), dim_, row + head * dim_);
      if (head == 0) std::fill(row + width(output), row + padded(width(output)), 0.0F);
    }
  }

  int dim_;
  int64_t heads_;
  int64_t queries_;
  int64_t keys_;
  int64_t blocks_;
  int64_t block_floats_;
  int64_t groups_;  // The number of groups of queries. A task takes one group of one head.
};

}  // namespace

Kernel* prepare_image_attention(const tandem_op& op) {
  return new (std::nothrow) ImageAttention(op);
}

}  // namespace tandem::cpu
