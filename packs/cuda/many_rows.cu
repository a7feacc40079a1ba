// The matmuls of prefill, by cuBLAS. f32 weights stay f32. Everything else is multiplied as bf16,
// because some models' activations overflow an f16. Weights of other types are unpacked to bf16 a
// piece at a time.

#include "matmul.h"
#include "pieces.h"

namespace tandem::cuda {
namespace {

constexpr int kUnpackThreads = 128;
constexpr int kUnpackedChannels = 4096;

struct Narrowing {
  Rows input;
  uint16_t* out;
  const int32_t* rows;
};

TANDEM_KERNEL(kMapThreads) narrow_input(TANDEM_ARGUMENTS(Narrowing) job) {
  const int column = index_in_grid();
  const int row = static_cast<int>(blockIdx.y);
  if (column >= job.input.stride) return;
  job.out[int64_t{row} * job.input.stride + column] =
      to_bf16(row < *job.rows ? job.input.read(row, column) : 0);
}

struct Unpacking {
  Layout weight;
  uint4* out;
  int first_channel;
};

template <class Piece>
TANDEM_KERNEL(kUnpackThreads)
unpack_weights(TANDEM_ARGUMENTS(Unpacking) job) {
  const Layout& weight = job.weight;
  const int index = index_in_grid();
  if (index * Piece::kColumns >= weight.columns) return;
  const int64_t channel = blockIdx.y;
  const Piece piece(weight, weight.data + (job.first_channel + channel) * weight.row_bytes, index);
  const auto pair = [&](int column) {
    return to_bf16(piece[column] * weight.factor) |
           uint32_t{to_bf16(piece[column + 1] * weight.factor)} << 16;
  };
  uint4* out = job.out + (channel * weight.columns + index * Piece::kColumns) / 8;
#pragma unroll
  for (int at = 0; at < Piece::kColumns; at += 8) {
    out[at / 8] = make_uint4(pair(at), pair(at + 2), pair(at + 4), pair(at + 6));
  }
}

int64_t narrow_input_bytes(const tandem_tensor& input) {
  return aligned_for_blas(input.shape[0] * padded(width_of(input)) * int64_t{sizeof(uint16_t)});
}

void unpack_and_multiply(const Layout& weight, const Product& whole, char* workspace) {
  for (int first = 0; first < whole.channels; first += kUnpackedChannels) {
    Product part = whole;
    part.weights = workspace;
    part.out += first;
    part.channels = std::min(kUnpackedChannels, whole.channels - first);
    with_piece(weight, [&]<class Piece>(const Piece& /*type*/) {
      const int pieces = weight.columns / Piece::kColumns;
      launch(unpack_weights<Piece>, dim3(ceil_div(pieces, kUnpackThreads), part.channels),
             std::min(padded(pieces), kUnpackThreads),
             Unpacking{weight, reinterpret_cast<uint4*>(workspace), first});
    });
    Device::get().blas().multiply(part);
  }
}

}  // namespace

int64_t many_rows_workspace_bytes(const tandem_op& op) {
  int64_t channels = 0;
  for (const tandem_weight* weight : op.weights) {
    if (weight == nullptr || weight->type == TANDEM_F32 || weight->type == TANDEM_BF16) continue;
    channels = std::max<int64_t>(channels, std::min(padded(weight->rows), kUnpackedChannels));
  }
  return narrow_input_bytes(*op.inputs[0]) +
         channels * padded(width_of(*op.inputs[0])) * int64_t{sizeof(uint16_t)};
}

void multiply_many_rows(const tandem_op& op, int rows, std::span<const Matmul> matmuls,
                        char* workspace) {
  const Rows input(op.inputs[0]);
  bool is_narrowed = false;
  for (const Matmul& matmul : matmuls) {
    const Layout& weight = matmul.weight;
    const bool is_wide = weight.codes == Codes::f32;
    if (!is_wide && !is_narrowed) {
      is_narrowed = true;
      launch(narrow_input, dim3(ceil_div(input.stride, kMapThreads), rows),
             std::min(input.stride, kMapThreads),
             Narrowing{input, reinterpret_cast<uint16_t*>(workspace),
                       Device::get().step().row_count_for(op)});
    }
    const Product product{.weights = weight.data,
                          .inputs = is_wide ? input.data : workspace,
                          .type = is_wide ? CUDA_R_32F : CUDA_R_16BF,
                          .out = reinterpret_cast<float*>(matmul.out.data),
                          .out_stride = matmul.out.stride,
                          .rows = rows,
                          .channels = matmul.out.stride,
                          .columns = input.stride};
    if (is_wide || weight.codes == Codes::bf16) {
      Device::get().blas().multiply(product);
    } else {
      unpack_and_multiply(weight, product, workspace + narrow_input_bytes(*op.inputs[0]));
    }
  }
}

}  // namespace tandem::cuda
