#include "runtime/profile/op_run.h"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/graph/ops.h"

namespace tandem {
namespace {

int pixels_of(const tandem_tensor* tensor) {
  const bool is_image = tensor != nullptr && tensor->rank == 3;
  return is_image ? static_cast<int>(tensor->shape[0] * tensor->shape[1]) : 0;
}

int64_t width_of(const tandem_tensor* tensor) {
  return tensor == nullptr ? 0 : tensor->shape[tensor->rank - 1];
}

int64_t activation_bytes(std::span<const tandem_tensor* const> tensors, int rows) {
  int64_t bytes = 0;
  for (const tandem_tensor* tensor : tensors) {
    if (tensor == nullptr) continue;
    const ValueInfo value{width_of(tensor), false, static_cast<tandem_type>(tensor->type)};
    bytes += value.bytes(pixels_of(tensor) > 0 ? pixels_of(tensor) : rows);
  }
  return bytes;
}

struct KeyCounts {
  double attended = 0;  // Summed over the rows.
  double cached = 0;    // Summed over the sequences.
};

KeyCounts count_keys(const tandem_op& op, const tandem_step& step, int most) {
  if (op.keys == TANDEM_KEYS_FROM_IMAGES)
    return {1.0 * pixels_of(op.inputs[0]) * pixels_of(op.inputs[1])};
  KeyCounts counts;
  for (int sequence = 0; sequence < step.sequences; ++sequence) {
    const int first = step.first_rows[sequence];
    const int end = step.first_rows[sequence + 1];
    int seen = 0;
    for (int row = first; row < end; ++row) {
      seen = op.mask == TANDEM_MASK_NONE ? end - first : step.positions[row] + 1;
      if (op.mask == TANDEM_MASK_WINDOW) seen = std::min(seen, op.window);
      if (most > 0) seen = std::min(seen, most);
      counts.attended += seen;
    }
    counts.cached += seen;
  }
  return counts;
}

}  // namespace

OpRun describe_run(const Node& node, const tandem_op& op, const tandem_step& step) {
  InputWidths widths{};
  std::ranges::transform(op.inputs, widths.begin(), width_of);
  const OpCost cost = cost_of(node, widths);

  OpRun run;
  run.name = op_name(node.kind);
  if (!cost.shape.empty()) run.name += " " + cost.shape;
  run.rows = (op.flags & TANDEM_OUTPUT_ROWS) != 0 ? step.output_rows : step.rows;
  if (const int pixels = pixels_of(op.outputs[0]); pixels > 0) run.rows = pixels;
  if (op.keys == TANDEM_KEYS_FROM_IMAGES)
    run.name += fmt::format(" {}x{}x{}", run.rows, pixels_of(op.inputs[1]), op.head_dim);

  const KeyCounts keys =
      cost.key_operations > 0 ? count_keys(op, step, cost.most_keys) : KeyCounts{};
  // This assumes that rows spread evenly over the experts.
  const double share_read = std::min(1.0, run.rows * cost.active_share);
  run.bytes = static_cast<double>(activation_bytes(op.inputs, run.rows) +
                                  activation_bytes(op.outputs, run.rows)) +
              share_read * cost.weight_bytes + keys.cached * cost.key_bytes +
              step.sequences * cost.sequence_bytes;
  run.operations = run.rows * cost.row_operations + keys.attended * cost.key_operations;
  return run;
}

}  // namespace tandem
