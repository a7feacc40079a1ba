#pragma once

// What LoRA adapters add to a LINEAR op. A row is first shrunk to its adapter's rank, and that is
// then expanded into each tile of the product.

#include "kernel.h"

namespace tandem::cpu {

class LowRankUpdates {
 public:
  explicit LowRankUpdates(const tandem_op& op);

  // Whether any of the op's weights can take an adapter.
  [[nodiscard]] bool are_possible() const { return weights_ > 0; }
  [[nodiscard]] int64_t workspace_bytes() const;

  // These two are the phase before the op's own. `rows` are the op's, in this step.
  [[nodiscard]] int64_t count_tasks(const tandem_step& step, int rows) const;
  void shrink(const tandem_task& task, int rows) const;

  // Adds to one tile of the products with weight number `which`.
  void expand(const tandem_task& task, int which, int64_t tile, int first_row, int rows,
              float* products) const;

 private:
  // Calls visit(update, row, count) for each run of rows whose adapter changes this weight.
  void for_each_run(const tandem_step& step, int which, int row, int end, const auto& visit) const;
  [[nodiscard]] float* shrunk(const tandem_task& task, int which, int row) const;

  const tandem_op& op_;
  int weights_ = 0;  // Those after this many take no adapter.
};

}  // namespace tandem::cpu
