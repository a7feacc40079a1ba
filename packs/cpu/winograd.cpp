// A 3×3 TANDEM_OP_CONVOLVE by Winograd's F(2×2, 3×3), which computes each patch of four pixels from
// 16 products instead of 36. Each of the 16 is a matmul over the channels. The weights are
// transformed as they are read, so they stay in memory in their stored form.

#include <array>
#include <new>

#include "convolution.h"
#include "float_tile.h"

namespace tandem::cpu {
namespace {

constexpr int kProducts = 16;
constexpr int kPatches = 72;  // The number of patches in a task.
constexpr int kMostPatchTiles = 10;
// Each group of this many channels is summed separately, so changing it changes the bits.
constexpr int kPieceChannels = 2 * kBlock;

// There is one matrix for each product. The extra cache line keeps them in different cache sets.
template <int Rows, int Columns>
using ByProduct = float[kProducts][Rows * Columns + kCacheLine / sizeof(float)];

struct PatchScratch {
  ByProduct<kPatches, kPieceChannels> inputs;
  ByProduct<kPieceChannels, kBlock> weights;
  ByProduct<kPatches, kBlock> products;
  float sums[kMostPatchTiles][kPatches][4][kBlock];
  const float* sources[kPatches][4][4];
};

// Applies a transform along one axis of a square, and then along the other.
template <int From, int To>
TANDEM_INLINE void transform(const auto& line, const auto& read, const auto& write) {
  std::array<Floats, To> rows[From];
  unroll<From>([&](auto y) TANDEM_INLINED {
    rows[y] = line([&](int x) TANDEM_INLINED { return read(y, x); });
  });
  unroll<To>([&](auto x) TANDEM_INLINED {
    const auto column = line([&](int y) TANDEM_INLINED { return rows[y][x]; });
    unroll<To>([&](auto y) TANDEM_INLINED { write(y * To + x, column[y]); });
  });
}

constexpr auto kInputLine = [](const auto& at) TANDEM_INLINED {
  const Floats second = at(1);
  const Floats third = at(2);
  return std::array{at(0) - third, second + third, third - second, second - at(3)};
};

constexpr auto kWeightLine = [](const auto& at) TANDEM_INLINED {
  const Floats first = at(0);
  const Floats second = at(1);
  const Floats third = at(2);
  return std::array{first, (first + third + second) * 0.5F, (first + third - second) * 0.5F, third};
};

constexpr auto kProductLine = [](const auto& at) TANDEM_INLINED {
  const Floats second = at(1);
  const Floats third = at(2);
  return std::array{at(0) + second + third, second - third - at(3)};
};

void transform_inputs(int64_t channel, int channels, int patches, PatchScratch& scratch) {
  for (int p = 0; p < patches; ++p) {
    for (int c = 0; c < channels; c += kLanes) {
      transform<4, 4>(
          kInputLine,
          [&](int y, int x) TANDEM_INLINED {
            const float* source = scratch.sources[p][y][x];
            return source == nullptr ? Floats{} : load<Floats>(source + channel + c);
          },
          [&](int product, Floats value)
              TANDEM_INLINED { store(scratch.inputs[product] + p * kPieceChannels + c, value); });
    }
  }
}

template <tandem_type Type>
void transform_weights(const std::byte* piece, int channels, PatchScratch& scratch) {
  const FloatPanel<Type> panel{piece, 0};
  for (int c = 0; c < channels; ++c) {
    const int first_tap = c / kBlock * 9 * kBlock + c % kBlock;
    for (int v = 0; v < kBlockVectors; ++v) {
      transform<3, 4>(
          kWeightLine,
          [&](int y, int x)
              TANDEM_INLINED { return panel.at(first_tap + (3 * y + x) * kBlock, v); },
          [&](int product, Floats value)
              TANDEM_INLINED { store(scratch.weights[product] + c * kBlock + v * kLanes, value); });
    }
  }
}

void add_products(int tile, int patches, PatchScratch& scratch) {
  for (int p = 0; p < patches; ++p) {
    for (int c = 0; c < kBlock; c += kLanes) {
      transform<4, 2>(
          kProductLine,
          [&](int y, int x)
              TANDEM_INLINED { return load<Floats>(scratch.products[4 * y + x] + p * kBlock + c); },
          [&](int pixel, Floats value) TANDEM_INLINED {
            float* sum = scratch.sums[tile][p][pixel] + c;
            store(sum, load<Floats>(sum) + value);
          });
    }
  }
}

// The transformed weights are already in the cache, so reading them prefetches the next stored
// weights.
struct TransformedPanel {
  const float* weights;
  const std::byte* share;
  int64_t pace;

  TANDEM_INLINE void fetch(int64_t k) const { prefetch(share, k * pace); }
  [[nodiscard]] TANDEM_INLINE Floats at(int64_t k, int vector) const {
    return load<Floats>(weights + k * kBlock + vector * kLanes);
  }
};

class Winograd final : public Kernel {
 public:
  explicit Winograd(const tandem_op& op)
      : Kernel(op),
        weight_(*op.weights[0]),
        height_(op.outputs[0]->shape[0]),
        width_(op.outputs[0]->shape[1]),
        patches_(ceil_div(height_, 2) * ceil_div(width_, 2)),
        runs_(ceil_div(patches_, kPatches)),
        tiles_(ceil_div(weight_.rows, kBlock)),
        channels_(weight_.columns / 9),
        channel_bytes_(int64_t{9} * kBlock * (weight_.type == TANDEM_F32 ? 4 : 2)),
        upsampled_((op.flags & TANDEM_DOUBLING) != 0 && height_ % 2 == 0 && width_ % 2 == 0) {}

  void describe(tandem_kernel& kernel) const override {
    kernel.scratch_bytes = sizeof(PatchScratch);
  }

  [[nodiscard]] int64_t count_tasks(const tandem_step& step, int /*phase*/) const override {
    return runs_ * ceil_div(tiles_, tiles_per_task(step));
  }

  void run(const tandem_task& task) const override {
    auto& scratch = *static_cast<PatchScratch*>(task.scratch);
    const int64_t first_patch = task.index % runs_ * kPatches;
    const auto patches = static_cast<int>(std::min<int64_t>(kPatches, patches_ - first_patch));
    const int64_t first_tile = task.index / runs_ * tiles_per_task(*task.step);
    const auto tiles = static_cast<int>(std::min(tiles_per_task(*task.step), tiles_ - first_tile));
    const auto transform_piece = weight_.type == TANDEM_F16    ? transform_weights<TANDEM_F16>
                                 : weight_.type == TANDEM_BF16 ? transform_weights<TANDEM_BF16>
                                                               : transform_weights<TANDEM_F32>;
    find_sources(first_patch, patches, scratch);
    std::memset(scratch.sums, 0, tiles * sizeof scratch.sums[0]);
    if (upsampled_) std::memset(scratch.products, 0, sizeof scratch.products);

    for (int64_t channel = 0; channel < channels_; channel += kPieceChannels) {
      const auto channels =
          static_cast<int>(std::min<int64_t>(kPieceChannels, channels_ - channel));
      transform_inputs(channel, channels, patches, scratch);
      for (int t = 0; t < tiles; ++t) {
        transform_piece(piece_of(first_tile + t, channel), channels, scratch);
        multiply(channels, patches, scratch,
                 t + 1 < tiles ? piece_of(first_tile + t + 1, channel)
                               : piece_of(first_tile, channel + channels));
        add_products(t, patches, scratch);
      }
    }
    for (int p = 0; p < patches; ++p) {
      for (int pixel = 0; pixel < 4; ++pixel) {
        const int64_t y = top(first_patch + p) + pixel / 2;
        const int64_t x = left(first_patch + p) + pixel % 2;
        for (int t = 0; t < tiles && y < height_ && x < width_; ++t) {
          finish_pixel(op_, {0, first_tile + t}, y * width_ + x, scratch.sums[t][p][pixel],
                       nullptr);
        }
      }
    }
  }

 private:
  [[nodiscard]] int64_t top(int64_t patch) const { return patch / ceil_div(width_, 2) * 2; }
  [[nodiscard]] int64_t left(int64_t patch) const { return patch % ceil_div(width_, 2) * 2; }

  // Returns the most that still leaves each thread several tasks. Fewer tasks are better, because
  // every task transforms its inputs again.
  [[nodiscard]] int64_t tiles_per_task(const tandem_step& step) const {
    return ceil_div(tiles_, std::max(ceil_div(tiles_, kMostPatchTiles),
                                     ceil_div(int64_t{8} * step.threads, runs_)));
  }

  [[nodiscard]] const std::byte* piece_of(int64_t tile, int64_t channel) const {
    return static_cast<const std::byte*>(weight_.data) +
           (tile * channels_ + channel) * channel_bytes_;
  }

  void find_sources(int64_t first_patch, int patches, PatchScratch& scratch) const {
    for (int p = 0; p < patches; ++p) {
      const int64_t y = top(first_patch + p) - 1;
      const int64_t x = left(first_patch + p) - 1;
      for (int at = 0; at < 16; ++at) {
        scratch.sources[p][at / 4][at % 4] = window_source(op_, y + at / 4, x + at % 4);
      }
    }
  }

  void multiply(int channels, int patches, PatchScratch& scratch, const std::byte* next) const {
    const int64_t pace =
        ceil_div(channel_bytes_, (upsampled_ ? 9 : 16) * ceil_div(patches, kFloatRows));
    for (int product = 0; product < kProducts; ++product) {
      if (upsampled_ && (product / 4 == 2 || product % 4 == 2)) continue;
      const Strided<const float, Constant<kPieceChannels>> inputs{scratch.inputs[product], {}};
      const Strided<float, Constant<kBlock>> products{scratch.products[product], {}};
      for (int p = 0; p < patches; p += kFloatRows, next += channels * pace) {
        accumulate<Join::from_zero>(
            PanelRows{TransformedPanel{scratch.weights[product], next, pace}, 0, channels},
            inputs.from(p), products.from(p), std::min(kFloatRows, patches - p));
      }
    }
  }

  const tandem_weight& weight_;
  int64_t height_;
  int64_t width_;
  int64_t patches_;
  int64_t runs_;  // The number of runs of patches.
  int64_t tiles_;
  int64_t channels_;
  int64_t channel_bytes_;  // The bytes of one input channel in a tile.
  // True if 2× upsampling makes a patch's inner rows and columns equal, so that seven of the
  // products are zero.
  bool upsampled_;
};

}  // namespace

Kernel* prepare_winograd(const tandem_op& op) { return new (std::nothrow) Winograd(op); }

}  // namespace tandem::cpu
