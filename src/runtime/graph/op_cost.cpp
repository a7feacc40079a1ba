#include "runtime/graph/op_cost.h"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/graph/graph.h"
#include "runtime/graph/state_layout.h"

namespace tandem {
namespace {

int pixels_of(const tandem_tensor* tensor) {
  const bool is_image = tensor != nullptr && tensor->rank == 3;
  return is_image ? static_cast<int>(tensor->shape[0] * tensor->shape[1]) : 0;
}

int64_t bytes_of(std::span<const tandem_tensor* const> tensors, int rows) {
  int64_t bytes = 0;
  for (const tandem_tensor* tensor : tensors) {
    if (tensor == nullptr) continue;
    const ValueInfo value{tensor->shape[tensor->rank - 1], false,
                          static_cast<tandem_type>(tensor->type)};
    bytes += value.bytes(pixels_of(tensor) > 0 ? pixels_of(tensor) : rows);
  }
  return bytes;
}

std::string format_of(const tandem_weight& weight) {
  if (weight.type == TANDEM_INT) return fmt::format("q{}", weight.bits);
  return weight.type == TANDEM_F32 ? "f32" : weight.type == TANDEM_F16 ? "f16" : "bf16";
}

void add_weights(const tandem_op& op, const Pack& pack, OpRun& run) {
  int64_t channels = 0;
  std::string formats;
  for (const tandem_weight* weight : op.weights) {
    if (weight == nullptr) continue;
    channels += weight->rows;
    run.bytes += static_cast<double>(pack.api().weight_bytes(weight));
    const std::string format = format_of(*weight);
    if (!formats.ends_with(format)) formats.append(formats.empty() ? "" : "+").append(format);
  }
  const int64_t columns = op.weights[0]->columns;
  run.operations = 2.0 * static_cast<double>(run.rows * channels * columns);
  run.name += fmt::format(" {}x{} {}{}", channels, columns, formats,
                          (op.flags & TANDEM_GATED) != 0 ? " gated" : "");
}

void add_keys(const tandem_op& op, const tandem_step& step, OpRun& run) {
  const auto keys_seen = [&](int row) {
    const int all = step.positions[row] + 1;
    return op.mask == TANDEM_MASK_WINDOW ? std::min(all, op.window) : all;
  };
  const int64_t position_bytes = kv_bytes(*op.kv) / kPagePositions;
  for (int sequence = 0; sequence < step.sequences; ++sequence) {
    run.bytes += static_cast<double>(position_bytes * keys_seen(step.first_rows[sequence + 1] - 1));
  }
  for (int row = 0; row < step.rows; ++row) {
    run.operations += 4.0 * static_cast<double>(op.inputs[0]->shape[1] * keys_seen(row));
  }
}

void add_row_keys(const tandem_op& op, const tandem_step& step, OpRun& run) {
  for (int sequence = 0; sequence < step.sequences; ++sequence) {
    const int64_t length = step.first_rows[sequence + 1] - step.first_rows[sequence];
    run.operations += (op.mask == TANDEM_MASK_CAUSAL ? 2.0 : 4.0) *
                      static_cast<double>(length * length * op.inputs[0]->shape[1]);
  }
}

// The bytes are those of an even spread over the experts.
void add_experts(const tandem_op& op, const Pack& pack, OpRun& run) {
  const int64_t experts = op.weights[2]->rows / padded_width(op.outputs[0]->shape[1]);
  const int64_t places = run.rows * op.inputs[1]->shape[1] / 2;
  const auto share = [&](int64_t part) { return static_cast<double>(part) / experts; };
  for (const tandem_weight* weight : std::span(op.weights, 3)) {
    run.bytes += share(std::min(places, experts) * pack.api().weight_bytes(weight));
    run.operations += share(2 * places * weight->rows * weight->columns);
  }
  run.name += fmt::format(" {}x{}x{} {}", experts, op.weights[2]->columns, op.weights[0]->columns,
                          format_of(*op.weights[0]));
}

void add_states(const tandem_delta_layer& layer, const tandem_step& step, OpRun& run) {
  run.bytes += 2.0 * step.sequences * layer.value_heads * layer.states.bytes;
  run.operations =
      kDeltaCellOperations * run.rows * layer.value_heads * layer.key_dim * layer.value_dim;
}

void add_pixel_keys(const tandem_op& op, OpRun& run) {
  const int keys = pixels_of(op.inputs[1]);
  run.operations = 4.0 * run.rows * static_cast<double>(keys * op.inputs[0]->shape[2]);
  run.name += fmt::format(" {}x{}x{}", run.rows, keys, op.head_dim);
}

}  // namespace

OpRun describe_run(const tandem_op& op, const Pack& pack, const tandem_step& step) {
  OpRun run;
  run.name = op_name(static_cast<tandem_op_kind>(op.kind));
  run.rows = (op.flags & TANDEM_OUTPUT_ROWS) != 0 ? step.output_rows : step.rows;
  const int pixels = pixels_of(op.outputs[0]);
  if (pixels > 0) run.rows = pixels;
  run.bytes = static_cast<double>(bytes_of(op.inputs, run.rows) + bytes_of(op.outputs, run.rows));
  if (op.kind == TANDEM_OP_LINEAR || op.kind == TANDEM_OP_CONVOLVE) add_weights(op, pack, run);
  if (op.kind == TANDEM_OP_ATTENTION && op.kv != nullptr) add_keys(op, step, run);
  if (op.keys == TANDEM_KEYS_FROM_ROWS) add_row_keys(op, step, run);
  if (op.kind == TANDEM_OP_ATTENTION && pixels > 0) add_pixel_keys(op, run);
  if (op.kind == TANDEM_OP_EXPERTS) add_experts(op, pack, run);
  if (op.kind == TANDEM_OP_DELTA_RULE) add_states(*op.delta, step, run);
  return run;
}

}  // namespace tandem
