#pragma once

#include <memory>

#include "runtime/exec/eager.h"
#include "runtime/exec/plan.h"

namespace tandem {

// Runs one graph for batches of up to `most_rows` rows, from a plan or else op by op.
class GraphRunner {
 public:
  GraphRunner(const Device& device, const Graph& graph, Capability output, int most_rows,
              bool eager);

  // `inputs` has the rows of each of the graph's inputs.
  Rows run(const Batch& batch, std::span<const Rows> inputs = {});
  [[nodiscard]] std::span<const Rows> taps() const {
    return plan_ ? plan_->taps() : runner_.taps();
  }
  [[nodiscard]] bool is_eager() const { return !plan_; }

 private:
  Program program_;
  EagerRunner runner_;
  std::unique_ptr<Plan> plan_;
};

}  // namespace tandem
