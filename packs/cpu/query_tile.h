#pragma once

// Attention for 32 queries of one head, over keys that are not in KV pages. Vector lanes run across
// queries, so the softmax sums nothing across lanes, and a head of any size fills them. Scores
// exist for only one block of keys at a time.

#include <array>
#include <numbers>

#include "float_tile.h"

namespace tandem::cpu {

inline constexpr int kKeys = 96;      // The number of keys in a block.
inline constexpr int kTaskTiles = 4;  // A task's tiles share each block of keys while it is cached.
static_assert(kKeys % kFloatRows == 0);

// Softmax weights below this power of 2 become zero, because their products would be subnormal, and
// slow.
inline constexpr float kLowestScoreExponent = -60;

// Returns 2^exponent for an exponent <= 0, within 2e-7. Scores are kept in base 2, which saves half
// the work of exp().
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

// Rows of 32 values, one for each query. Each row's factors lie `step` after the previous row's.
template <class Step>
struct QueryLanes {
  const float* data;
  int64_t count;
  Step step;

  TANDEM_INLINE void fetch(int64_t /*k*/) const {}
  [[nodiscard]] TANDEM_INLINE Floats at(int64_t k, int vector) const {
    return load<Floats>(data + k * kBlock + vector * kLanes);
  }
  TANDEM_INLINE void walk(const auto& visit) const {
    for (int64_t k = 0; k < count; ++k) visit(*this, k, k * step);
  }
};

using QuerySums = Strided<float, Constant<kBlock>>;

// Returns a view of a tensor that starts at `row` and `column`.
inline Strided<const float> head_of(const tandem_tensor& tensor, int64_t row, int64_t column) {
  return {row_of(tensor, row) + column, padded(width(tensor))};
}

template <int From, int... Lane>
TANDEM_INLINE Floats interleave(Floats a, Floats b, std::integer_sequence<int, Lane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (From + Lane / 2 + Lane % 2 * kLanes)...);
}

// out[c][r] = in[r][c] * factor
inline void transpose_scaled(Strided<const float> in, int rows, int columns, float factor,
                             Strided<float> out) {
  constexpr auto kEachLane = std::make_integer_sequence<int, kLanes>{};
  const int whole_rows = rows / kLanes * kLanes;
  const int whole_columns = columns / kLanes * kLanes;
  for (int top = 0; top < whole_rows; top += kLanes) {
    for (int left = 0; left < whole_columns; left += kLanes) {
      std::array<Floats, kLanes> square;
      unroll<kLanes>([&](auto r) TANDEM_INLINED {
        square[r] = load<Floats>(in.row(top + r) + left) * factor;
      });
      unroll<std::countr_zero(unsigned{kLanes})>([&](auto /*round*/) TANDEM_INLINED {
        const std::array<Floats, kLanes> old = square;
        unroll<kLanes / 2>([&](auto r) TANDEM_INLINED {
          square[2 * r] = interleave<0>(old[r], old[r + kLanes / 2], kEachLane);
          square[2 * r + 1] = interleave<kLanes / 2>(old[r], old[r + kLanes / 2], kEachLane);
        });
      });
      unroll<kLanes>([&](auto c) TANDEM_INLINED { store(out.row(left + c) + top, square[c]); });
    }
  }
  for (int r = 0; r < rows; ++r) {
    for (int c = r < whole_rows ? whole_columns : 0; c < columns; ++c)
      out.row(c)[r] = in.row(r)[c] * factor;
  }
}

// The running softmax of 32 queries. Each of its arrays has rows of 32 values, one for each query.
class QueryTile {
 public:
  // Returns a task's scratch size: one block's scores, and then the task's tiles.
  static int64_t scratch_bytes(int dim) { return offset_of(kTaskTiles, dim) * sizeof(float); }

  QueryTile() = default;
  // Loads `count` queries, the first of which is at `position`, as the task's tile number `index`.
  QueryTile(const tandem_op& op, const tandem_task& task, int index, Strided<const float> queries,
            int64_t position, int count)
      : dim_(op.head_dim),
        count_(count),
        position_(position),
        causal_(op.mask == TANDEM_MASK_CAUSAL),
        scores_(static_cast<float*>(task.scratch)),
        queries_(scores_ + offset_of(index, dim_)),
        outputs_(queries_ + dim_ * kBlock),
        total_(outputs_ + dim_ * kBlock),
        largest_(total_ + kBlock) {
    const float scale = op.scale * std::numbers::log2e_v<float>;
    std::fill(queries_, largest_, 0.0F);
    std::fill_n(largest_, kBlock, -kInfinity);
    transpose_scaled(queries, count, dim_, scale, {queries_, kBlock});
  }

  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] int64_t position() const { return position_; }

  // Attends to `keys` keys from `first_key` on. score(queries, scores) must compute their dot
  // products, and gather(weights, outputs) must add the weighted values.
  void attend(int64_t first_key, int keys, const auto& score, const auto& gather) const {
    score(queries_, scores_);
    for (int key = 0; causal_ && key < keys; ++key) {
      const int64_t earlier = std::clamp<int64_t>(first_key + key - position_, 0, kBlock);
      std::fill_n(scores_ + key * kBlock, earlier, -kInfinity);
    }
    weigh(keys, scores_);
    gather(scores_, outputs_);
  }

  // Normalises the sums, and returns a row for each query. The tile cannot be used afterwards.
  [[nodiscard]] Strided<float> results() const {
    for (int at = 0; at < kBlock; at += kLanes) {
      const Floats inverse = 1.0F / load<Floats>(total_ + at);
      for (float* sums = outputs_ + at; sums < total_; sums += kBlock)
        store(sums, load<Floats>(sums) * inverse);
    }
    const Strided<float> rows{queries_, dim_};
    transpose_scaled({outputs_, kBlock}, dim_, static_cast<int>(ceil_div(count_, kLanes) * kLanes),
                     1, rows);
    return rows;
  }

 private:
  static int64_t offset_of(int tile, int dim) {
    return (kKeys + tile * (2 * int64_t{dim} + 2)) * kBlock;
  }

  // Turns scores into softmax weights, and rescales the tile's earlier sums to match.
  void weigh(int count, float* scores) const {
    const auto each = [](float* rows, int row_count, const auto& body) TANDEM_INLINED {
      for (int r = 0; r < row_count; ++r) {
        unroll<kBlockVectors>([&](auto v)
                                  TANDEM_INLINED { body(v, rows + r * kBlock + v * kLanes); });
      }
    };
    Floats largest[kBlockVectors];
    Floats shrink[kBlockVectors];
    Floats total[kBlockVectors] = {};
    each(largest_, 1, [&](int v, float* at) { largest[v] = load<Floats>(at); });
    each(scores, count,
         [&](int v, float* at) { largest[v] = kLarger(largest[v], load<Floats>(at)); });
    each(scores, count, [&](int v, float* at) {
      const Floats weight = weight_of(load<Floats>(at) - largest[v]);
      store(at, weight);
      total[v] += weight;
    });
    each(largest_, 1, [&](int v, float* at) {
      shrink[v] = weight_of(load<Floats>(at) - largest[v]);
      store(at, largest[v]);
    });
    each(total_, 1,
         [&](int v, float* at) { store(at, fma(load<Floats>(at), shrink[v], total[v])); });
    each(outputs_, dim_, [&](int v, float* at) { store(at, load<Floats>(at) * shrink[v]); });
  }

  int dim_ = 0;
  int count_ = 0;
  int64_t position_ = 0;
  bool causal_ = false;
  float* scores_ = nullptr;
  float* queries_ = nullptr;  // [dim]
  float* outputs_ = nullptr;  // [dim]
  float* total_ = nullptr;
  float* largest_ = nullptr;
};

}  // namespace tandem::cpu
