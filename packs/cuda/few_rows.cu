// Matmuls of decoding, which wait for memory. A warp streams two channels' weights in their own
// layout, and its lanes share out the columns.

#include "matmul.cuh"
#include "pieces.cuh"

namespace tandem::cuda {
namespace {

constexpr int kStreamThreads = 128;
constexpr int kWarpChannels = 2;
constexpr int kBlockChannels = kStreamThreads / kWarp * kWarpChannels;
constexpr int kPassRows = 8;

// Weights of one layout, such as Q, K and V, share a launch.
struct Streaming {
  Matmul matmuls[TANDEM_MAX_OPERANDS];
  Rows input;
  const int32_t* rows;
  int passes;
};

template <class Piece, int kRows>
TANDEM_KERNEL(kStreamThreads)
stream_weights(TANDEM_ARGUMENTS(Streaming) job) {
  // The passes over the same weights are neighbours in the grid, and find them in the cache.
  const int passes = kRows == 1 ? 1 : job.passes;
  const int first_row = static_cast<int>(blockIdx.x) % passes * kRows;
  int channel =
      static_cast<int>(blockIdx.x) / passes * kBlockChannels + warp_index() * kWarpChannels;
  const Matmul* matmul = job.matmuls;
  for (; channel >= matmul->out.stride; ++matmul) channel -= matmul->out.stride;
  const Layout& weight = matmul->weight;

  // A lone row is computed in any case, so that its weights need not wait for the count.
  const int present = *job.rows - first_row;
  const int computed = kRows == 1 ? 1 : present;
  if (computed <= 0) return;

  float sums[kRows][kWarpChannels] = {};
  const char* start = weight.data + channel * weight.row_bytes;
#pragma unroll(kRows == 1 ? 4 : 1)
  for (int index = lane_index(); index < weight.columns / Piece::kColumns; index += kWarp) {
    Piece pieces[kWarpChannels];
#pragma unroll
    for (int c = 0; c < kWarpChannels; ++c) {
      pieces[c] = Piece(weight, start + c * weight.row_bytes, index);
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (r >= computed) continue;
      const typename Piece::Input input(job.input, first_row + r, index);
#pragma unroll
      for (int c = 0; c < kWarpChannels; ++c) sums[r][c] = pieces[c].add_product(input, sums[r][c]);
    }
  }

  // Each sum ends up in a lane of its own.
  float own = 0;
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    if (r >= computed) continue;
#pragma unroll
    for (int c = 0; c < kWarpChannels; ++c) {
      const float sum = warp_sum(sums[r][c]);
      if (lane_index() == r * kWarpChannels + c) own = sum;
    }
  }
  const int r = lane_index() / kWarpChannels;
  if (r >= kRows || r >= present) return;
  const int row = first_row + r;
  const int column = channel + lane_index() % kWarpChannels;
  matmul->out.floats(row)[column] =
      column < matmul->out.width ? matmul->epilogue.apply(own * weight.factor, row, column) : 0;
}

bool share_a_kernel(const Layout& a, const Layout& b) {
  return a.codes == b.codes && a.scales == b.scales;
}

}  // namespace

void multiply_few_rows(const tandem_op& op, int rows, std::span<const Matmul> matmuls) {
  while (!matmuls.empty()) {
    Streaming job{
        {}, Rows(op.inputs[0]), Device::get().step().row_count_for(op), ceil_div(rows, kPassRows)};
    size_t count = 0;
    int channels = 0;
    for (; count < matmuls.size() && share_a_kernel(matmuls[0].weight, matmuls[count].weight);
         ++count) {
      job.matmuls[count] = matmuls[count];
      channels += matmuls[count].out.stride;
    }
    with_piece(matmuls[0].weight, [&]<class Piece>(const Piece& /*type*/) {
      launch(rows == 1 ? stream_weights<Piece, 1> : stream_weights<Piece, kPassRows>,
             dim3(channels / kBlockChannels * job.passes), kStreamThreads, job);
    });
    matmuls = matmuls.subspan(count);
  }
}

}  // namespace tandem::cuda
