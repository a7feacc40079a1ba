// TANDEM_OP_ATTENTION over the pixels of images. Vector lanes run across queries, so the softmax
// sums nothing across lanes, and a head of any width fills them. Scores exist for one block of keys
// at a time.

#include <new>
#include <numbers>

#include "float_tile.h"

namespace tandem::cpu {
namespace {

constexpr int kKeys = 96;
constexpr int kTaskTiles =
    4;  // Of 32 queries, which share a block of keys while it is in the cache.
static_assert(kKeys % kFloatRows == 0);

// Smaller weights become zero, since their products would be subnormal, and slow.
constexpr float kLowestScoreExponent = -60;

enum AttentionPhase : uint8_t { kArrange, kAttend };

// Rows of 32 queries' values, against a strip whose kFloatRows factors for each row lie together.
struct QueryRows {
  const float* data;
  int64_t count;

  TANDEM_INLINE void fetch(int64_t /*k*/) const {}
  [[nodiscard]] TANDEM_INLINE Floats at(int64_t k, int vector) const {
    return load<Floats>(data + k * kBlock + vector * kLanes);
  }
  TANDEM_INLINE void walk(const auto& visit) const {
    for (int64_t k = 0; k < count; ++k) visit(*this, k, k * kFloatRows);
  }
};

// `strips` is [rows / kFloatRows][source.count][kFloatRows].
template <Join How>
void multiply_strips(QueryRows source, const float* strips, int rows, float* sums) {
  for (int first = 0; first < rows; first += kFloatRows) {
    accumulate<How>(source, Strided<const float, Constant<1>>{strips + first * source.count, {}},
                    Strided<float, Constant<kBlock>>{sums + first * kBlock, {}},
                    std::min(kFloatRows, rows - first));
  }
}

// 2 to a power of at most 0, within 2e-7. Scores are in such powers, which spares half of exp().
TANDEM_INLINE Floats weight_of(Floats exponent) {
  const Floats shifted = exponent + (kRounder + 127);
  const Floats r = exponent - (shifted - (kRounder + 127));
  Floats series = fma(splat(0.00132647271F), r, splat(0.00967151286F));
  series = fma(series, r, splat(0.0555073375F));
  series = fma(series, r, splat(0.240222421F));
  series = fma(series, r, splat(0.693146978F));
  series = fma(series, r, splat(1.0F));
  return exponent < kLowestScoreExponent ? Floats{} : series * as<Floats>(as<Words>(shifted) << 23);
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
    kernel.scratch_bytes = (kKeys * kBlock + kTaskTiles * tile_floats()) * int64_t{sizeof(float)};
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
    auto* scores = static_cast<float*>(task.scratch);
    Tile tiles[kTaskTiles];
    for (int t = 0; t < count; ++t) {
      tiles[t] = begin_tile(head, first + t * kBlock, scores + kKeys * kBlock + t * tile_floats());
    }
    for (int64_t block = 0; block < blocks_; ++block) {
      for (int t = 0; t < count; ++t) {
        attend(tiles[t], block, packed + (head * blocks_ + block) * block_floats_, scores);
      }
    }
    for (int t = 0; t < count; ++t) end_tile(head, tiles[t]);
  }

 private:
  // Each array has rows of 32 queries.
  struct Tile {
    int64_t first;
    float* queries;  // [dim]
    float* outputs;  // [dim]
    float* total;
    float* largest;
  };

  [[nodiscard]] int64_t tile_floats() const { return (2 * int64_t{dim_} + 2) * kBlock; }
  [[nodiscard]] int keys_in(int64_t block) const {
    return static_cast<int>(std::min<int64_t>(kKeys, keys_ - block * kKeys));
  }

  // Strips of keys, and then strips of the values' dimensions.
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

  Tile begin_tile(int64_t head, int64_t first, float* memory) const {
    float* outputs = memory + dim_ * kBlock;
    const Tile tile{first, memory, outputs, outputs + dim_ * kBlock, outputs + (dim_ + 1) * kBlock};
    const float scale = op_.scale * std::numbers::log2e_v<float>;
    std::fill(tile.queries, tile.largest, 0.0F);
    std::fill_n(tile.largest, kBlock, -kInfinity);
    for (int lane = 0; lane < std::min<int64_t>(kBlock, queries_ - first); ++lane) {
      const float* query = row_of(op_.inputs[0], first + lane) + head * dim_;
      for (int d = 0; d < dim_; ++d) tile.queries[d * kBlock + lane] = query[d] * scale;
    }
    return tile;
  }

  void attend(const Tile& tile, int64_t block, const float* packed, float* scores) const {
    const int count = keys_in(block);
    multiply_strips<Join::from_zero>({tile.queries, dim_}, packed, count, scores);
    if (op_.mask == TANDEM_MASK_CAUSAL) {
      for (int key = 0; key < count; ++key) {
        const int64_t earlier = std::clamp<int64_t>(block * kKeys + key - tile.first, 0, kBlock);
        std::fill_n(scores + key * kBlock, earlier, -kInfinity);
      }
    }
    weigh(tile, count, scores);
    multiply_strips<Join::as_subtotal>({scores, count}, packed + kKeys * dim_, dim_, tile.outputs);
  }

  // Turns scores into weights, and brings the tile's earlier sums to their scale.
  void weigh(const Tile& tile, int count, float* scores) const {
    const auto each = [](float* rows, int row_count, const auto& body) TANDEM_INLINED {
      for (int r = 0; r < row_count; ++r) {
        unroll<kBlockVectors>([&](auto v)
                                  TANDEM_INLINED { body(v, rows + r * kBlock + v * kLanes); });
      }
    };
    Floats largest[kBlockVectors];
    Floats shrink[kBlockVectors];
    Floats total[kBlockVectors] = {};
    each(tile.largest, 1, [&](int v, float* at) { largest[v] = load<Floats>(at); });
    each(scores, count,
         [&](int v, float* at) { largest[v] = kLarger(largest[v], load<Floats>(at)); });
    each(scores, count, [&](int v, float* at) {
      const Floats weight = weight_of(load<Floats>(at) - largest[v]);
      store(at, weight);
      total[v] += weight;
    });
    each(tile.largest, 1, [&](int v, float* at) {
      shrink[v] = weight_of(load<Floats>(at) - largest[v]);
      store(at, largest[v]);
    });
    each(tile.total, 1,
         [&](int v, float* at) { store(at, fma(load<Floats>(at), shrink[v], total[v])); });
    each(tile.outputs, dim_, [&](int v, float* at) { store(at, load<Floats>(at) * shrink[v]); });
  }

  void end_tile(int64_t head, const Tile& tile) const {
    const tandem_tensor& output = *op_.outputs[0];
    for (int lane = 0; lane < std::min<int64_t>(kBlock, queries_ - tile.first); ++lane) {
      float* row = row_of(output, tile.first + lane);
      const float inverse = 1 / tile.total[lane];
      for (int d = 0; d < dim_; ++d)
        row[head * dim_ + d] = tile.outputs[d * kBlock + lane] * inverse;
      if (head == 0) std::fill(row + width(output), row + padded(width(output)), 0.0F);
    }
  }

  int dim_;
  int64_t heads_;
  int64_t queries_;
  int64_t keys_;
  int64_t blocks_;
  int64_t block_floats_;
  int64_t groups_;  // Of a task's queries.
};

}  // namespace

Kernel* prepare_image_attention(const tandem_op& op) {
  return new (std::nothrow) ImageAttention(op);
}

}  // namespace tandem::cpu
