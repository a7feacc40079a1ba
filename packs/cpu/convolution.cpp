// TANDEM_OP_CONVOLVE, as a matmul whose left side is gathered from the image a piece at a time.

#include "convolution.h"

#include <new>

#include "float_tile.h"

namespace tandem::cpu {
namespace {

// A task computes this many pixels and this many tiles of channels. Their sums and one piece of
// their windows stay in the L2 cache, and one tile's weights for that piece stay in L1.
constexpr int kPixels = 96;
constexpr int kMostTiles = 20;
constexpr int kMostPieceBlocks = 10;
constexpr int64_t kPieceStride = kMostPieceBlocks * kBlock + 16;
constexpr int kMostTaps = 9;

struct Scratch {
  float piece[kPixels * kPieceStride];
  float sums[kMostTiles][kPixels * kBlock];
  const float* sources[kPixels][kMostTaps];  // Null past the image's edge.
};

// While one strip of pixels is multiplied by these weights, it prefetches its share of the next
// weights.
template <tandem_type Type>
struct FetchingPanel {
  FloatPanel<Type> weights;
  const std::byte* share;
  int64_t pace;

  TANDEM_INLINE void fetch(int64_t k) const { prefetch(share, k * pace); }
  [[nodiscard]] TANDEM_INLINE Floats at(int64_t k, int vector) const {
    return weights.at(k, vector);
  }
};

template <tandem_type Type>
void multiply_piece(const std::byte* weights, const std::byte* next, int64_t depth,
                    const float* piece, int count, float* sums) {
  const int64_t pace = ceil_div(FloatPanel<Type>::kRowBytes, ceil_div(count, kFloatRows));
  for (int first = 0; first < count; first += kFloatRows, next += depth * pace) {
    accumulate<Join::as_subtotal>(
        PanelRows{FetchingPanel<Type>{{weights, 0}, next, pace}, 0, depth},
        Strided<const float, Constant<kPieceStride>>{piece + first * kPieceStride, {}},
        Strided<float, Constant<kBlock>>{sums + first * kBlock, {}},
        std::min(kFloatRows, count - first));
  }
}

class Convolution final : public Kernel {
 public:
  explicit Convolution(const tandem_op& op)
      : Kernel(op),
        gated_((op.flags & TANDEM_GATED) != 0),
        taps_(op.window * op.window),
        blocks_(ceil_div(op.weights[0]->columns, kBlock)),
        piece_blocks_(taps_ > 1 ? taps_ : ceil_div(blocks_, ceil_div(blocks_, kMostPieceBlocks))),
        runs_(ceil_div(pixels(*op.outputs[0]), kPixels)) {
    for (int i = 0; i < TANDEM_MAX_OPERANDS && op.weights[i] != nullptr; ++i) tiles_ += tiles_of(i);
  }

  void describe(tandem_kernel& kernel) const override { kernel.scratch_bytes = sizeof(Scratch); }

  [[nodiscard]] int64_t count_tasks(const tandem_step& step, int /*phase*/) const override {
    return runs_ * ceil_div(tiles_, tiles_per_task(step));
  }

  void run(const tandem_task& task) const override {
    auto& scratch = *static_cast<Scratch*>(task.scratch);
    const int64_t first_pixel = task.index % runs_ * kPixels;
    const auto count = static_cast<int>(std::min<int64_t>(kPixels, rows(*task.step) - first_pixel));
    const int64_t first_tile = task.index / runs_ * tiles_per_task(*task.step);
    const auto tile_count =
        static_cast<int>(std::min(tiles_per_task(*task.step), tiles_ - first_tile));
    WeightTile tiles[kMostTiles];
    for (int t = 0; t < tile_count; ++t) {
      tiles[t] = tile_at(first_tile + t);
      std::fill_n(scratch.sums[t], count * kBlock, 0.0F);
    }

    find_sources(first_pixel, count, scratch);
    for (int64_t block = 0; block < blocks_; block += piece_blocks_) {
      const int64_t blocks = std::min(piece_blocks_, blocks_ - block);
      gather(block, blocks, count, scratch);
      for (int t = 0; t < tile_count; ++t) {
        const uint32_t type = op_.weights[tiles[t].weight]->type;
        const auto multiply = type == TANDEM_F16    ? multiply_piece<TANDEM_F16>
                              : type == TANDEM_BF16 ? multiply_piece<TANDEM_BF16>
                                                    : multiply_piece<TANDEM_F32>;
        const std::byte* next = t + 1 < tile_count ? weights_of(tiles[t + 1], block)
                                                   : weights_of(tiles[0], block + blocks);
        multiply(weights_of(tiles[t], block), next, blocks * kBlock, scratch.piece, count,
                 scratch.sums[t]);
        if (taps_ > 1 && block + blocks < blocks_) {
          fetch_sources(block + blocks, count * t / tile_count, count * (t + 1) / tile_count,
                        scratch);
        }
      }
    }
    for (int p = 0; p < count; ++p) {
      for (int t = 0; t < tile_count; t += gated_ ? 2 : 1) {
        finish_pixel(op_, tiles[t], first_pixel + p, scratch.sums[t] + p * kBlock,
                     gated_ ? scratch.sums[t + 1] + p * kBlock : nullptr);
      }
    }
  }

 private:
  [[nodiscard]] int64_t tiles_of(int weight) const {
    return ceil_div(op_.weights[weight]->rows, kBlock);
  }

  // In a gated op, each tile of the gate is followed by the tile that it multiplies.
  [[nodiscard]] WeightTile tile_at(int64_t number) const {
    if (gated_) return {static_cast<int>(number % 2), number / 2};
    int weight = 0;
    for (; number >= tiles_of(weight); ++weight) number -= tiles_of(weight);
    return {weight, number};
  }

  // Returns an even count, as large as still leaves each thread several tasks. Fewer tasks are
  // better, because every task gathers its pixels again.
  [[nodiscard]] int64_t tiles_per_task(const tandem_step& step) const {
    const int64_t groups =
        std::max(ceil_div(tiles_, kMostTiles), ceil_div(int64_t{8} * step.threads, runs_));
    return ceil_div(tiles_, 2 * groups) * 2;
  }

  [[nodiscard]] const std::byte* weights_of(WeightTile tile, int64_t block) const {
    const tandem_weight& weight = *op_.weights[tile.weight];
    const auto locate = [&]<class Panel>(const Panel&) {
      return Panel::tile_of(weight, tile.index) + block * kBlock * Panel::kRowBytes;
    };
    return weight.type == TANDEM_F32 ? locate(FloatPanel<TANDEM_F32>{})
                                     : locate(FloatPanel<TANDEM_F16>{});
  }

  void find_sources(int64_t first_pixel, int count, Scratch& scratch) const {
    const tandem_tensor& output = *op_.outputs[0];
    const int stride = (op_.flags & TANDEM_HALVING) != 0 ? 2 : 1;
    const int before = (op_.flags & TANDEM_PAD_AFTER) != 0 ? 0 : op_.window / 2;
    for (int p = 0; p < count; ++p) {
      const int64_t top = (first_pixel + p) / output.shape[1] * stride - before;
      const int64_t left = (first_pixel + p) % output.shape[1] * stride - before;
      const float** source = scratch.sources[p];
      for (int64_t y = top; y < top + op_.window; ++y) {
        for (int64_t x = left; x < left + op_.window; ++x) *source++ = window_source(op_, y, x);
      }
    }
  }

  // Gathers a piece: one block of channels of a whole window, or several blocks of a single pixel.
  void gather(int64_t block, int64_t blocks, int count, Scratch& scratch) const {
    const int64_t channel = block / taps_ * kBlock;
    const int64_t channels = blocks / taps_ * kBlock;
    for (int p = 0; p < count; ++p) {
      float* out = scratch.piece + p * kPieceStride;
      for (int tap = 0; tap < taps_; ++tap) {
        const float* source = scratch.sources[p][tap];
        for (int64_t at = channel; at < channel + channels; at += kBlock, out += kBlock) {
          unroll<kBlockVectors>([&](auto v) TANDEM_INLINED {
            store(out + v * kLanes,
                  source == nullptr ? Floats{} : load<Floats>(source + at + v * kLanes));
          });
        }
      }
    }
  }

  // Prefetches the middle column of each window. Together those cover nearly all that a piece
  // reads.
  void fetch_sources(int64_t block, int first, int end, const Scratch& scratch) const {
    const int64_t offset = block / taps_ * kBlock * int64_t{sizeof(float)};
    for (int p = first; p < end; ++p) {
      for (int tap = 1; tap < taps_; tap += op_.window) {
        if (scratch.sources[p][tap] == nullptr) continue;
        prefetch(scratch.sources[p][tap], offset);
        prefetch(scratch.sources[p][tap], offset + kCacheLine);
      }
    }
  }

  bool gated_;
  int taps_;
  int64_t blocks_;  // The number of blocks of a weight's columns.
  int64_t piece_blocks_;
  int64_t runs_;       // The number of runs of pixels.
  int64_t tiles_ = 0;  // The number of tiles in all the weights together.
};

}  // namespace

Kernel* prepare_convolution(const tandem_op& op) {
  for (const tandem_weight* weight : op.weights) {
    if (weight != nullptr && find_float_layout(*weight) == nullptr) return nullptr;
  }
  const bool slides = (op.flags & (TANDEM_HALVING | TANDEM_PAD_AFTER)) == 0;
  if (op.window == 3 && slides && op.weights[1] == nullptr) return prepare_winograd(op);
  return op.window == 1 || op.window == 3 ? new (std::nothrow) Convolution(op) : nullptr;
}

}  // namespace tandem::cpu
