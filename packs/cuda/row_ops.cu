// Elementwise ops.

#include "heads.h"

namespace tandem::cuda {
namespace {

struct RowValue {
  __device__ float operator()(int row, int column) const {
    switch (kind) {
      case TANDEM_OP_SELECT_ROWS:
        return first.floats(step->outputs[row])[column];
      case TANDEM_OP_ADD:
        return first.floats(row)[column] + second.floats(row)[column];
      case TANDEM_OP_MULTIPLY:
        return first.floats(row)[column] * second.floats(row)[second.width == 1 ? 0 : column];
      case TANDEM_OP_SCALE: {
        const float value = first.floats(row)[column];
        return (is_capped ? tanhf(value / scale) : value) * scale;
      }
      case TANDEM_OP_SLICE:
        return first.floats(row)[first_column + column];
      case TANDEM_OP_CONCATENATE:
        return column < first.width ? first.floats(row)[column]
                                    : second.floats(row)[column - first.width];
      case TANDEM_OP_ROPE_TABLE: {
        const float angle = static_cast<float>(step->row[row].position) *
                            frequencies.floats(0)[column % frequencies.width];
        return (column < frequencies.width ? cosf(angle) : sinf(angle)) * scale;
      }
      case TANDEM_OP_ROPE: {
        const float* head = first.floats(row) + column / head_dim * head_dim;
        return turned([head](int dim) { return head[dim]; }, column % head_dim, second.floats(row),
                      second.width);
      }
      default:  // ACTIVATE, and QUANTIZE, which has no activation.
        return activate(activation, first.floats(row)[column]);
    }
  }

  Rows first;
  Rows second;
  Rows frequencies;
  const Step* step;
  uint32_t kind;
  uint32_t activation;
  int head_dim;
  int first_column;
  float scale;
  bool is_capped;
};

class RowOp final : public Kernel {
 public:
  using Kernel::Kernel;

  void queue(const tandem_task& task) const override {
    map_rows(
        op_, rows(*task.step), Rows(op_.outputs[0]),
        RowValue{Rows(op_.inputs[0]), Rows(op_.inputs[1]), Rows(op_.vectors[0]),
                 Device::get().step().on_device(), op_.kind, op_.activation, op_.head_dim,
                 static_cast<int>(op_.first_column), op_.scale, (op_.flags & TANDEM_CAPPED) != 0});
  }
};

}  // namespace

KernelPtr prepare_row_op(const tandem_op& op) { return std::make_unique<RowOp>(op); }

}  // namespace tandem::cuda
