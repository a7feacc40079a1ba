// Ops that compute each row independently.

#include <new>

#include "kernel.h"
#include "layout.h"
#include "routing.h"
#include "row_math.h"

namespace tandem::cpu {
namespace {

// Four rows of 8-bit blocks fill whole cache lines, so no two tasks write to the same line.
constexpr int kTaskRows = 4;

// Computes one row into `out`. Values past the output's width are ignored.
using RowFunction = void (*)(const tandem_op& op, const tandem_step& step, int row, float* out);

// Returns the row of the table, or of its shard, that a step's row takes.
int64_t embedded_row(const tandem_op& op, const tandem_step& step, int row) {
  const int32_t* indices = (op.flags & TANDEM_BY_POSITION) != 0 ? step.positions
                           : (op.flags & TANDEM_BY_TYPE) != 0   ? step.token_types
                                                                : step.tokens;
  return indices[row] - op.weights[0]->first_row;
}

bool lies_in_another_shard(const tandem_op& op, const tandem_step& step, int row) {
  if (op.kind != TANDEM_OP_EMBED || op.weights[0]->shard_rows == 0) return false;
  const int64_t index = embedded_row(op, step, row);
  return index < 0 || index >= op.weights[0]->shard_rows;
}

void embed(const tandem_op& op, const tandem_step& step, int row, float* out) {
  find_layout(*op.weights[0])->read_row(*op.weights[0], embedded_row(op, step, row), out);
}

void select_row(const tandem_op& op, const tandem_step& step, int row, float* out) {
  std::copy_n(row_of(op.inputs[0], step.outputs[row]), width(*op.inputs[0]), out);
}

void concatenate(const tandem_op& op, const tandem_step& /*step*/, int row, float* out) {
  out = std::copy_n(row_of(op.inputs[0], row), width(*op.inputs[0]), out);
  std::copy_n(row_of(op.inputs[1], row), width(*op.inputs[1]), out);
}

void slice(const tandem_op& op, const tandem_step& /*step*/, int row, float* out) {
  const float* values = row_of(op.inputs[0], row) + op.first_column;
  const int64_t count = width(*op.outputs[0]);
  if (const float* columns = row_of(op.vectors[0])) {
    for (int64_t i = 0; i < count; ++i) out[i] = values[static_cast<int32_t>(columns[i])];
  } else {
    std::copy_n(values, count, out);
  }
}

void insert(const tandem_op& op, const tandem_step& step, int row, float* out) {
  const int64_t count = width(*op.inputs[0]);
  std::copy_n(row_of(op.inputs[0], row), count, out);
  if (step.given_rows[row] == nullptr) return;
  const float* given = step.given_rows[row] + op.first_column;
  const bool adds = (op.flags & TANDEM_ADDING) != 0;
  for (int64_t i = 0; i < count; ++i) out[i] = adds ? out[i] + given[i] : given[i];
}

void clamp(const tandem_op& op, const tandem_step& /*step*/, int row, float* out) {
  const float* values = row_of(op.inputs[0], row);
  const Floats least = splat(*row_of(op.vectors[0]));
  const Floats most = splat(*row_of(op.vectors[1]));
  for (int64_t i = 0; i < width(*op.inputs[0]); i += kLanes) {
    const auto value = load<Floats>(values + i);
    store(out + i, value < least ? least : value > most ? most : value);
  }
}

// Scales by the op's own factor, or by the row's factor in a second input.
void scale_row(const tandem_op& op, const tandem_step& /*step*/, int row, float* out) {
  const float* values = row_of(op.inputs[0], row);
  const float factor = op.inputs[1] != nullptr ? *row_of(op.inputs[1], row) : op.scale;
  for (int64_t i = 0; i < width(*op.inputs[0]); i += kLanes) {
    const auto value = load<Floats>(values + i);
    store(out + i, ((op.flags & TANDEM_CAPPED) != 0 ? tanh(value / factor) : value) * factor);
  }
}

void scale_heads(const tandem_op& op, const tandem_step& /*step*/, int row, float* out) {
  const float* values = row_of(op.inputs[0], row);
  const int64_t head_dim = width(*op.inputs[0]) / width(*op.inputs[1]);
  for (int64_t head = 0; head < width(*op.inputs[1]); ++head) {
    const float factor = row_of(op.inputs[1], row)[head];
    for (int64_t i = head * head_dim; i < (head + 1) * head_dim; ++i) out[i] = values[i] * factor;
  }
}

void sum_heads(const tandem_op& op, const tandem_step& /*step*/, int row, float* out) {
  const float* values = row_of(op.inputs[0], row);
  const int64_t heads = width(*op.inputs[0]) / op.head_dim;
  if ((op.flags & TANDEM_GROUPED) == 0) {
    for (int64_t head = 0; head < heads; ++head)
      out[head] = sum_of(values + head * op.head_dim, op.head_dim);
  } else {
    std::copy_n(values, op.head_dim, out);
    for (int64_t head = 1; head < heads; ++head) {
      for (int64_t i = 0; i < op.head_dim; ++i) out[i] += values[head * op.head_dim + i];
    }
  }
  for (int64_t i = 0; i < width(*op.outputs[0]); ++i) out[i] *= op.scale;
}

void signed_root(const tandem_op& op, const tandem_step& /*step*/, int row, float* out) {
  const float* values = row_of(op.inputs[0], row);
  for (int64_t i = 0; i < width(*op.inputs[0]); ++i) {
    const float root = __builtin_sqrtf(kLarger(1e-6F, __builtin_fabsf(values[i])));
    out[i] = values[i] == 0 ? 0 : __builtin_copysignf(root, values[i]);
  }
}

void gate_capped(const tandem_op& op, const tandem_step& /*step*/, int row, float* out) {
  const float* gates = row_of(op.inputs[0], row);
  const float* ups = row_of(op.inputs[1], row);
  for (int64_t i = 0; i < width(*op.inputs[0]); i += kLanes) {
    store(out + i, capped_gate(op.activation, load<Floats>(gates + i), load<Floats>(ups + i),
                               splat(op.scale)));
  }
}

template <tandem_op_kind Kind>
void elementwise(const tandem_op& op, const tandem_step& /*step*/, int row, float* out) {
  const float* a = row_of(op.inputs[0], row);
  const float* b = addend_of(op.inputs[1], row);
  for (int64_t i = 0; i < width(*op.inputs[0]); i += kLanes) {
    auto value = load<Floats>(a + i);
    if constexpr (Kind == TANDEM_OP_ADD) value += load<Floats>(b + i);
    if constexpr (Kind == TANDEM_OP_MULTIPLY) value *= load<Floats>(b + i);
    if constexpr (Kind == TANDEM_OP_ACTIVATE) value = activate(op.activation, value);
    store(out + i, value);
  }
}

void norm(const tandem_op& op, const tandem_step& /*step*/, int row, float* out) {
  const int64_t total = width(*op.inputs[0]);
  const int64_t part = op.head_dim > 0 ? op.head_dim : total;
  for (int64_t at = 0; at < total; at += part) {
    const float* gain = row_of(op.vectors[0]) + ((op.flags & TANDEM_WHOLE_GAIN) != 0 ? at : 0);
    normalize(row_of(op.inputs[0], row) + at, part, gain, row_of(op.vectors[1]), op.epsilon,
              (op.flags & TANDEM_CENTER) != 0, out + at);
  }
}

void rope_table(const tandem_op& op, const tandem_step& step, int row, float* out) {
  int position = step.positions[row];
  if ((op.flags & TANDEM_GROUPED) != 0) position -= position % op.head_dim;
  float scale = op.scale;
  if (const float* factors = row_of(op.vectors[1])) {
    scale *= factors[std::min<int64_t>(position / op.window, width(*op.vectors[1]) - 1)];
  }
  const float* frequencies = row_of(op.vectors[0]);
  const int64_t count = width(*op.vectors[0]);
  const float* axes = row_of(op.vectors[2]);
  if (axes == nullptr) {
    fill_rope_table(position, frequencies, count, scale, out);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    float pair[2];
    fill_rope_table(step.coordinates[3 * row + static_cast<int>(axes[i])], frequencies + i, 1,
                    scale, pair);
    out[i] = pair[0];
    out[count + i] = pair[1];
  }
}

void rope(const tandem_op& op, const tandem_step& /*step*/, int row, float* out) {
  const int64_t total = width(*op.inputs[0]);
  std::copy_n(row_of(op.inputs[0], row), total, out);
  for (int64_t at = 0; at < total; at += op.head_dim) {
    rotate(out + at, width(*op.inputs[1]), row_of(op.inputs[1], row));
  }
}

class RowKernel final : public Kernel {
 public:
  RowKernel(const tandem_op& op, RowFunction compute) : Kernel(op), compute_(compute) {}

  void describe(tandem_kernel& kernel) const override {
    kernel.scratch_bytes = padded(width(*op_.outputs[0])) * sizeof(float);
  }

  [[nodiscard]] int64_t count_tasks(const tandem_step& step, int /*phase*/) const override {
    return ceil_div(rows(step), kTaskRows);
  }

  void run(const tandem_task& task) const override {
    const tandem_tensor& output = *op_.outputs[0];
    const int total = rows(*task.step);
    const int first = static_cast<int>(task.index) * kTaskRows;
    for (int row = first; row < std::min(total, first + kTaskRows); ++row) {
      if (lies_in_another_shard(op_, *task.step, row)) continue;
      const bool direct = output.type == TANDEM_F32;
      float* values = direct ? row_of(output, row) : static_cast<float*>(task.scratch);
      compute_(op_, *task.step, row, values);
      std::fill(values + width(output), values + padded(width(output)), 0.0F);
      if (!direct) write_row(output, row, total, 0, width(output), values);
    }
  }

 private:
  RowFunction compute_;
};

RowFunction row_function(const tandem_op& op) {
  switch (op.kind) {
    case TANDEM_OP_EMBED:
      return find_layout(*op.weights[0]) != nullptr ? embed : nullptr;
    case TANDEM_OP_SELECT_ROWS:
      return select_row;
    case TANDEM_OP_ADD:
      return elementwise<TANDEM_OP_ADD>;
    case TANDEM_OP_MULTIPLY:
      if (width(*op.inputs[1]) == 1) return scale_row;
      return width(*op.inputs[1]) < width(*op.inputs[0]) ? scale_heads
                                                         : elementwise<TANDEM_OP_MULTIPLY>;
    case TANDEM_OP_SCALE:
      return scale_row;
    case TANDEM_OP_SLICE:
      return slice;
    case TANDEM_OP_INSERT:
      return insert;
    case TANDEM_OP_CLAMP:
      return clamp;
    case TANDEM_OP_ROUTE:
      return can_route(op) ? route_row : nullptr;
    case TANDEM_OP_SUM:
      return sum_heads;
    case TANDEM_OP_ACTIVATE:
      if ((op.flags & TANDEM_CAPPED) != 0) return gate_capped;
      return op.activation == TANDEM_SIGNED_ROOT ? signed_root : elementwise<TANDEM_OP_ACTIVATE>;
    case TANDEM_OP_QUANTIZE:
      return elementwise<TANDEM_OP_QUANTIZE>;
    case TANDEM_OP_NORM:
      return norm;
    case TANDEM_OP_ROPE_TABLE:
      return rope_table;
    case TANDEM_OP_ROPE:
      return rope;
    case TANDEM_OP_CONCATENATE:
      return concatenate;
    default:
      return nullptr;
  }
}

}  // namespace

Kernel* prepare_row_op(const tandem_op& op) {
  const RowFunction compute = row_function(op);
  return compute == nullptr ? nullptr : new (std::nothrow) RowKernel(op, compute);
}

}  // namespace tandem::cpu
