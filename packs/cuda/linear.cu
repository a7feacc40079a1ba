// TANDEM_OP_LINEAR: chooses a matmul, and then applies any fused ops that it left undone.
//
// A product goes straight to its output, unless a gate or the quantisation to Q8 needs its
// neighbours. In that case it goes through the workspace.

#include "matmul.h"

namespace tandem::cuda {
namespace {

struct FinishedValue {
  __device__ float operator()(int row, int column) const {
    float gate = 1;
    if (ups.data != nullptr) {
      gate = ups.floats(row)[column];
      if (up_bias != nullptr) gate += up_bias[column];
    }
    return epilogue.apply(products.floats(row)[column], row, column, gate);
  }

  Rows products;
  Epilogue epilogue;
  Rows ups;
  const float* up_bias;
};

class Linear final : public Kernel {
 public:
  explicit Linear(const tandem_op& op) : Kernel(op), gated_((op.flags & TANDEM_GATED) != 0) {
    const int64_t most_rows = op.inputs[0]->shape[0];
    for (; count_ < TANDEM_MAX_OPERANDS && op.weights[count_] != nullptr; ++count_) {
      places_[count_] = products_bytes_;
      if (!is_staged(count_)) continue;
      products_bytes_ +=
          aligned_for_blas(most_rows * padded(op.weights[count_]->rows) * int64_t{sizeof(float)});
    }
  }

  [[nodiscard]] int64_t workspace_bytes() const override {
    return products_bytes_ +
           (are_few(op_.inputs[0]->shape[0]) ? 0 : many_rows_workspace_bytes(op_));
  }

  void queue(const tandem_task& task) const override {
    const int count = rows(*task.step);
    auto* workspace = static_cast<char*>(task.workspace);
    Matmul matmuls[TANDEM_MAX_OPERANDS];
    for (int i = 0; i < count_; ++i) {
      matmuls[i] = {*layout_of(*op_.weights[i]), Rows(op_.outputs[gated_ ? 0 : i]), epilogue_of(i)};
      if (!is_staged(i)) continue;
      matmuls[i].out.data = workspace + places_[i];
      matmuls[i].out.is_q8 = false;
      matmuls[i].epilogue = {};
    }
    const std::span<const Matmul> all(matmuls, count_);
    if (are_few(count)) {
      multiply_few_rows(op_, count, all);
    } else {
      multiply_many_rows(op_, count, all, workspace + products_bytes_);
    }
    for (int i = 0; i < (gated_ ? 1 : count_); ++i) {
      if (!is_staged(i) && (are_few(count) || epilogue_of(i).is_empty())) continue;
      map_rows(op_, count, Rows(op_.outputs[i]),
               FinishedValue{matmuls[i].out, epilogue_of(i), gated_ ? matmuls[1].out : Rows(),
                             gated_ ? floats_of(op_.vectors[1]) : nullptr});
    }
  }

 private:
  // cuBLAS reads float weights as they are, so it is faster as soon as our kernel would need a
  // second pass.
  [[nodiscard]] bool are_few(int64_t count) const {
    return count <= (op_.weights[0]->type == TANDEM_INT ? kFewRows : kPassRows);
  }
  [[nodiscard]] bool is_staged(int which) const {
    return gated_ || op_.outputs[which]->type == TANDEM_Q8;
  }
  [[nodiscard]] Epilogue epilogue_of(int which) const {
    return {floats_of(op_.vectors[which]), Rows(op_.inputs[1]), op_.activation};
  }

  bool gated_;
  int count_ = 0;
  int64_t places_[TANDEM_MAX_OPERANDS] = {};
  int64_t products_bytes_ = 0;
};

}  // namespace

KernelPtr prepare_linear(const tandem_op& op) { return std::make_unique<Linear>(op); }

}  // namespace tandem::cuda
