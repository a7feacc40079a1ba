#include "low_rank.h"

#include "layout.h"

namespace tandem::cpu {
namespace {

constexpr int kStripWidth = TANDEM_STRIP_OUTPUTS;
constexpr int kStripVectors = kStripWidth / kLanes;
// The extra values keep neighbouring rows in different sets of the cache.
constexpr int64_t kShrunkStride = TANDEM_MAX_ADAPTER_RANK + kStripWidth;
constexpr int kRowsTogether = std::clamp(kVectorRegisters / 2 / kStripVectors, 2, 8);

// The inputs of one strip from `first` on. Each such part is summed from zero, so that the CPU can
// work on several at once.
struct StripPart {
  const std::byte* strip;
  int64_t first;
  int64_t depth;
};

template <int Rows, class Value>
TANDEM_INLINE void add_strip_rows(const StripPart& part, const float* x, int64_t x_stride,
                                  float* out, int64_t out_stride) {
  const auto* scales = reinterpret_cast<const float*>(part.strip);
  const Value* values =
      reinterpret_cast<const Value*>(scales + kStripWidth) + part.first * kStripWidth;
  Floats sums[Rows][kStripVectors] = {};
  for (int64_t k = 0; k < part.depth; ++k, values += kStripWidth) {
    unroll<kStripVectors>([&](auto v) TANDEM_INLINED {
      Floats weights;
      if constexpr (std::is_same_v<Value, float>) {
        weights = load<Floats>(values + v * kLanes);
      } else {
        weights = to_float(load_i8(values + v * kLanes));
      }
      unroll<Rows>([&](auto r) TANDEM_INLINED {
        sums[r][v] = fma(weights, broadcast(x + r * x_stride + k), sums[r][v]);
      });
    });
  }
  unroll<Rows>([&](auto r) TANDEM_INLINED {
    unroll<kStripVectors>([&](auto v) TANDEM_INLINED {
      float* to = out + r * out_stride + v * kLanes;
      store(to, fma(sums[r][v], load<Floats>(scales + v * kLanes), load<Floats>(to)));
    });
  });
}

template <class Value, int Rows = kRowsTogether>
void add_strip_of(const StripPart& part, int rows, const float* x, int64_t x_stride, float* out,
                  int64_t out_stride) {
  for (; rows >= Rows; rows -= Rows, x += Rows * x_stride, out += Rows * out_stride)
    add_strip_rows<Rows, Value>(part, x, x_stride, out, out_stride);
  if constexpr (Rows > 1) {
    if (rows > 0) add_strip_of<Value, Rows / 2>(part, rows, x, x_stride, out, out_stride);
  }
}

auto strip_adder(const tandem_low_rank& update) {
  return update.type == TANDEM_F32 ? add_strip_of<float> : add_strip_of<int8_t>;
}

template <class Block>
void dequantize_columns(const BlockRow<Block>& blocks, int64_t column, int64_t count, float* out) {
  constexpr int64_t kValues = sizeof(Block::q);
  for (int64_t at = 0; at < count; at += kLanes) {
    const Block& block = blocks[(column + at) / kValues];
    store(out + at, to_float(load_i8(block.q + at % kValues)) * block.scale);
  }
}

// Reads whole blocks of one row of a tensor, in a step of `rows` rows.
void read_columns(const tandem_tensor& tensor, int row, int rows, int64_t column, int64_t count,
                  float* out) {
  if (tensor.type == TANDEM_F32) {
    std::memcpy(out, row_of(tensor, row) + column, count * sizeof(float));
  } else if (tensor.type == TANDEM_Q8) {
    dequantize_columns(BlockRow<tandem_q8_block>(tensor, row, rows), column, count, out);
  } else {
    dequantize_columns(BlockRow<tandem_rotated_block>(tensor, row, rows), column, count, out);
  }
}

// Few rows get small tasks, so that every thread has work.
int rows_of_a_shrink(int rows) { return std::clamp(rows / 4, 1, kRowsTogether); }

}  // namespace

LowRankUpdates::LowRankUpdates(const tandem_op& op) : op_(op) {
  for (int i = 0; i < TANDEM_MAX_OPERANDS && op.weights[i] != nullptr; ++i) {
    if (op.weights[i]->adapter_slot > 0) weights_ = i + 1;
  }
}

int64_t LowRankUpdates::workspace_bytes() const {
  return weights_ * op_.inputs[0]->shape[0] * kShrunkStride * int64_t{sizeof(float)};
}

float* LowRankUpdates::shrunk(const tandem_task& task, int which, int row) const {
  return static_cast<float*>(task.workspace) +
         (which * op_.inputs[0]->shape[0] + row) * kShrunkStride;
}

TANDEM_INLINE void LowRankUpdates::for_each_run(const tandem_step& step, int which, int row,
                                                int end, const auto& visit) const {
  const int64_t slot = op_.weights[which]->adapter_slot;
  if (slot == 0 || step.adapters == nullptr) return;
  const auto adapter_of = [&](int index) {
    return step.adapters[(op_.flags & TANDEM_OUTPUT_ROWS) != 0 ? step.outputs[index] : index];
  };
  while (row < end) {
    const int first = row;
    const tandem_low_rank* adapter = adapter_of(first);
    while (row < end && adapter_of(row) == adapter) ++row;
    if (adapter != nullptr && adapter[slot - 1].rank > 0)
      visit(adapter[slot - 1], first, row - first);
  }
}

int64_t LowRankUpdates::count_tasks(const tandem_step& step, int rows) const {
  return step.adapters == nullptr ? 0 : weights_ * ceil_div(rows, rows_of_a_shrink(rows));
}

void LowRankUpdates::shrink(const tandem_task& task, int rows) const {
  constexpr int64_t kPart = kRotatedBlock;
  const auto which = static_cast<int>(task.index % weights_);
  const int first = static_cast<int>(task.index / weights_) * rows_of_a_shrink(rows);
  const int64_t columns = padded(width(*op_.inputs[0]));
  const auto shrink_run = [&](const tandem_low_rank& update, int row, int count) {
    const int64_t strips = ceil_div(update.rank, kStripWidth);
    const int64_t strip_bytes = tandem_strip_bytes(update.type, columns);
    float* out = shrunk(task, which, row);
    for (int r = 0; r < count; ++r)
      std::fill_n(out + r * kShrunkStride, strips * kStripWidth, 0.0F);
    for (int64_t column = 0; column < columns; column += kPart) {
      const int64_t depth = std::min(kPart, columns - column);
      alignas(kCacheLine) float x[kRowsTogether * kPart];
      for (int r = 0; r < count; ++r)
        read_columns(*op_.inputs[0], row + r, rows, column, depth, x + r * kPart);
      for (int64_t strip = 0; strip < strips; ++strip) {
        strip_adder(update)(
            {static_cast<const std::byte*>(update.a) + strip * strip_bytes, column, depth}, count,
            x, kPart, out + strip * kStripWidth, kShrunkStride);
      }
    }
  };
  for_each_run(*task.step, which, first, std::min(rows, first + rows_of_a_shrink(rows)),
               shrink_run);
}

void LowRankUpdates::expand(const tandem_task& task, int which, int64_t tile, int first_row,
                            int rows, float* products) const {
  const auto expand_run = [&](const tandem_low_rank& update, int row, int count) {
    const int64_t strip_bytes = tandem_strip_bytes(update.type, update.rank);
    const int64_t tile_bytes = kBlock / kStripWidth * strip_bytes;
    const std::byte* strip = static_cast<const std::byte*>(update.b) + tile * tile_bytes;
    // The thread's next tile is most often the one after this.
    for (int64_t at = 0; at < tile_bytes; at += kCacheLine) prefetch(strip, tile_bytes + at);
    for (int output = 0; output < kBlock; output += kStripWidth, strip += strip_bytes) {
      strip_adder(update)({strip, 0, update.rank}, count, shrunk(task, which, row), kShrunkStride,
                          products + (row - first_row) * kBlock + output, kBlock);
    }
  };
  for_each_run(*task.step, which, first_row, first_row + rows, expand_run);
}

}  // namespace tandem::cpu
