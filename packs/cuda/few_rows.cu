// The matmuls of decoding, which are limited by memory bandwidth. A warp streams a few channels'
// weights in their own layout, and its lanes divide the columns.

#include "matmul.h"
#include "pieces.h"

namespace tandem::cuda {
namespace {

constexpr int kStreamThreads = 128;

// A single row needs many reads in flight to saturate memory.
struct LoneRow {
  static constexpr int kRows = 1;
  static constexpr int kChannels = 2;
  static constexpr int kReadAhead = 4;
};

// Several rows are limited by reading their inputs, so more channels share each such read.
struct SeveralRows {
  static constexpr int kRows = kPassRows;
  static constexpr int kChannels = kWarp / kRows;
  static constexpr int kReadAhead = 1;
};

template <class Shape>
constexpr int kBlockChannels = kStreamThreads / kWarp * Shape::kChannels;

// Weights of one layout, such as Q, K and V, share a launch.
struct StreamArgs {
  Matmul matmuls[TANDEM_MAX_OPERANDS];
  Rows input;
  const int32_t* rows;
  int passes;
};

// One lane's share of a warp's products. Every shape adds a row's pieces in the same order.
template <class Piece, class Shape>
struct LaneSums {
  // Reads kCount pieces of each channel, a warp's width apart, before it multiplies any of them.
  template <int kCount>
  __device__ void add(int index) {
    Piece pieces[kCount][Shape::kChannels];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
#pragma unroll
      for (int c = 0; c < Shape::kChannels; ++c) {
        pieces[i][c] = Piece(weight, start + c * weight.row_bytes, index + i * kWarp);
      }
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
#pragma unroll
      for (int r = 0; r < Shape::kRows; ++r) {
        if (r >= rows) continue;
        const typename Piece::Input values(input, first_row + r, index + i * kWarp);
#pragma unroll
        for (int c = 0; c < Shape::kChannels; ++c) {
          sums[r][c] = pieces[i][c].add_product(values, sums[r][c]);
        }
      }
    }
  }

  // The warp's sum for row r and channel c ends up in lane r * kChannels + c.
  [[nodiscard]] __device__ float total() const {
    float own = 0;
#pragma unroll
    for (int r = 0; r < Shape::kRows; ++r) {
      if (r >= rows) continue;
#pragma unroll
      for (int c = 0; c < Shape::kChannels; ++c) {
        const float sum = warp_sum(sums[r][c]);
        if (lane_index() == r * Shape::kChannels + c) own = sum;
      }
    }
    return own;
  }

  const Layout& weight;
  const char* start;
  const Rows& input;
  int first_row;
  int rows;
  float sums[Shape::kRows][Shape::kChannels] = {};
};

// Without a minimum number of blocks, the compiler saves registers by delaying the reads.
template <class Piece, class Shape>
TANDEM_KERNEL(kStreamThreads, Shape::kRows == 1 ? 4 : 3)
stream_weights(TANDEM_ARGUMENTS(StreamArgs) job) {
  // Passes over the same weights are adjacent in the grid, so they find those weights in the cache.
  const int passes = Shape::kRows == 1 ? 1 : job.passes;
  const int block = static_cast<int>(blockIdx.x);
  const int first_row = block % passes * Shape::kRows;
  int channel = block / passes * kBlockChannels<Shape> + warp_index() * Shape::kChannels;
  const Matmul* matmul = job.matmuls;
  for (; channel >= matmul->out.stride; ++matmul) channel -= matmul->out.stride;
  const Layout& weight = matmul->weight;

  // A single row is computed unconditionally, so that reading its weights need not wait for the row
  // count.
  const int present = *job.rows - first_row;
  LaneSums<Piece, Shape> lane{weight, weight.data + channel * weight.row_bytes, job.input,
                              first_row, Shape::kRows == 1 ? 1 : present};
  if (lane.rows <= 0) return;
  const int pieces = weight.columns / Piece::kColumns;
  int index = lane_index();
  if constexpr (Shape::kReadAhead > 1) {
#pragma unroll 1
    for (; index + (Shape::kReadAhead - 1) * kWarp < pieces; index += Shape::kReadAhead * kWarp) {
      lane.template add<Shape::kReadAhead>(index);
    }
  }
#pragma unroll 1
  for (; index < pieces; index += kWarp) lane.template add<1>(index);

  const float product = lane.total() * weight.factor;
  const int r = lane_index() / Shape::kChannels;
  if (r >= Shape::kRows || r >= present) return;
  const int row = first_row + r;
  const int column = channel + lane_index() % Shape::kChannels;
  matmul->out.floats(row)[column] =
      column < matmul->out.width ? matmul->epilogue.apply(product, row, column) : 0;
}

bool share_a_kernel(const Layout& a, const Layout& b) {
  return a.codes == b.codes && a.scales == b.scales;
}

template <class Piece, class Shape>
void start_streaming(const StreamArgs& job, int channels) {
  launch(stream_weights<Piece, Shape>, dim3(channels / kBlockChannels<Shape> * job.passes),
         kStreamThreads, job);
}

}  // namespace

void multiply_few_rows(const tandem_op& op, int rows, std::span<const Matmul> matmuls) {
  while (!matmuls.empty()) {
    StreamArgs job{
        {}, Rows(op.inputs[0]), Device::get().step().row_count_for(op), ceil_div(rows, kPassRows)};
    size_t count = 0;
    int channels = 0;
    for (; count < matmuls.size() && share_a_kernel(matmuls[0].weight, matmuls[count].weight);
         ++count) {
      job.matmuls[count] = matmuls[count];
      channels += matmuls[count].out.stride;
    }
    with_piece(matmuls[0].weight, [&]<class Piece>(const Piece& /*type*/) {
      (rows == 1 ? start_streaming<Piece, LoneRow> : start_streaming<Piece, SeveralRows>)(job,
                                                                                          channels);
    });
    matmuls = matmuls.subspan(count);
  }
}

}  // namespace tandem::cuda
