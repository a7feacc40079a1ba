// TANDEM_OP_LINEAR: divides the tiles among tasks, and applies the fused ops to each tile's result.

#include <new>

#include "layout.h"
#include "low_rank.h"

namespace tandem::cpu {
namespace {

// A panel is as many weights as stay in the L2 cache while every chunk of rows is multiplied by
// them.
constexpr int64_t kPanelBytes = int64_t{256} * 1024;

class Linear final : public Kernel {
 public:
  explicit Linear(const tandem_op& op)
      : Kernel(op), gated_((op.flags & TANDEM_GATED) != 0), updates_(op) {
    for (const tandem_tensor* output : op.outputs) {
      if (output != nullptr) block_ = std::max(block_, block_of(output->type));
    }
    for (int i = 0; i < TANDEM_MAX_OPERANDS && op.weights[i] != nullptr; ++i) {
      layouts_[i] = find_layout(*op.weights[i]);
      if (i == 0 || !gated_) blocks_ += blocks_of(i);
    }
    const int64_t task_bytes = layouts_[0]->bytes(*op.weights[0]) / blocks_of(0) * (gated_ ? 2 : 1);
    panel_blocks_ = std::max<int64_t>(1, kPanelBytes / task_bytes);
  }

  void describe(tandem_kernel& kernel) const override {
    kernel.scratch_bytes = sizeof(float) * (block_ / kBlock + 1) * kTileFloats;
    kernel.phases = updates_.are_possible() ? 2 : 1;
    kernel.workspace_bytes = updates_.workspace_bytes();
  }

  [[nodiscard]] int64_t count_tasks(const tandem_step& step, int phase) const override {
    if (shrinks_in(phase)) return updates_.count_tasks(step, rows(step));
    return blocks_ * ceil_div(rows(step), kChunkRows);
  }

  // Tasks are numbered by panel, then by chunk, then by block.
  void run(const tandem_task& task) const override {
    const int total = rows(*task.step);
    if (shrinks_in(task.phase)) {
      updates_.shrink(task, total);
      return;
    }
    int64_t block = task.index;
    int first_row = 0;
    if (total > kChunkRows) {
      const int64_t panel_tasks = panel_blocks_ * ceil_div(total, kChunkRows);
      const int64_t first_block = task.index / panel_tasks * panel_blocks_;
      const int64_t blocks_here = std::min(panel_blocks_, blocks_ - first_block);
      block = first_block + task.index % panel_tasks % blocks_here;
      first_row = static_cast<int>(task.index % panel_tasks / blocks_here) * kChunkRows;
    }
    int which = 0;
    for (; block >= blocks_of(which); ++which) block -= blocks_of(which);

    const int count = std::min(kChunkRows, total - first_row);
    const tandem_weight& weight = *op_.weights[which];
    const int64_t column = weight.first_row + block * block_;
    const int64_t columns = std::min<int64_t>(block_, padded(weight.rows) - block * block_);
    auto* products = static_cast<float*>(task.scratch);
    fetch_rows(op_.inputs[1], first_row, count, column);
    fetch_rows(op_.outputs[which], first_row, count, column);
    for (int64_t i = 0; i < columns / kBlock; ++i) {
      compute_tile(task, which, column / kBlock + i, first_row, count, products + i * kTileFloats);
    }
    for (int r = 0; r < count; ++r) {
      write_row(*op_.outputs[which], first_row + r, total, column, columns, products + r * kBlock,
                kTileFloats);
    }
  }

 private:
  [[nodiscard]] bool shrinks_in(int phase) const { return phase == 0 && updates_.are_possible(); }

  [[nodiscard]] int64_t blocks_of(int which) const {
    return ceil_div(op_.weights[which]->rows, block_);
  }

  // A tile's rows lie too far apart for the hardware to prefetch them.
  static void fetch_rows(const tandem_tensor* tensor, int first_row, int count, int64_t column) {
    if (tensor == nullptr || tensor->type != TANDEM_F32) return;
    for (int row = first_row; row < first_row + count; ++row) {
      prefetch(row_of(*tensor, row) + column, 0);
      prefetch(row_of(*tensor, row) + column, kCacheLine);
    }
  }

  // The tile after `products` serves as scratch.
  void compute_tile(const tandem_task& task, int which, int64_t tile, int first_row, int count,
                    float* products) const {
    float* ups = products + kTileFloats;
    multiply(task, which, tile, first_row, count, products);
    if (gated_) multiply(task, 1, tile, first_row, count, ups);
    for (int r = 0; r < count; ++r) {
      float* values = products + r * kBlock;
      const float* residual = row_of(op_.inputs[1], first_row + r);
      for (int at = 0; at < kBlock; at += kLanes) {
        Floats value = activate(op_.activation, load<Floats>(values + at));
        if (gated_) value *= load<Floats>(ups + r * kBlock + at);
        if (residual != nullptr) value += load<Floats>(residual + tile * kBlock + at);
        store(values + at, value);
      }
    }
  }

  // `tile` counts from the start of the whole matrix.
  void multiply(const tandem_task& task, int which, int64_t tile, int first_row, int count,
                float* out) const {
    const tandem_weight& weight = *op_.weights[which];
    const int64_t own = tile - weight.first_row / kBlock;
    if (weight.heads == 0) {
      layouts_[which]->multiply(weight, own, *op_.inputs[0], first_row, count, out);
    } else {
      const int64_t head = tile * kBlock / (width(*op_.outputs[gated_ ? 0 : which]) / weight.heads);
      layouts_[which]->multiply(weight, own, chunk_from(head * weight.columns, first_row, count), 0,
                                count, out);
    }
    add_bias(op_.vectors[which], tile, count, out);
    if (weight.adapter_slot > 0) updates_.expand(task, which, tile, first_row, count, out);
  }

  // Returns a view of one chunk of the input that starts at `column`.
  [[nodiscard]] tandem_tensor chunk_from(int64_t column, int first_row, int count) const {
    tandem_tensor view = *op_.inputs[0];
    const int64_t within = view.type == TANDEM_F32 ? column : column * count;
    const int64_t blocks = (first_row * padded(width(view)) + within) / block_of(view.type);
    view.data = static_cast<std::byte*>(view.data) + blocks * block_bytes(view.type);
    return view;
  }

  bool gated_;
  LowRankUpdates updates_;
  const Layout* layouts_[TANDEM_MAX_OPERANDS] = {};
  int block_ = kBlock;  // The channels of one task: one tile, or two for a rotated output.
  int64_t blocks_ = 0;  // The number of blocks in all the outputs together.
  int64_t panel_blocks_ = 1;
};

}  // namespace

Kernel* prepare_linear(const tandem_op& op) {
  for (const tandem_weight* weight : op.weights) {
    if (weight != nullptr && !multiplies(*weight, op.inputs[0]->type)) return nullptr;
  }
  return new (std::nothrow) Linear(op);
}

}  // namespace tandem::cpu
