#include "runtime/exec/graph_runner.h"

namespace tandem {

GraphRunner::GraphRunner(const Device& device, const Graph& graph, Capability output, int most_rows,
                         bool eager)
    : program_(lower(graph, graph.result(output))),
      runner_(device),
      plan_(eager ? nullptr : std::make_unique<Plan>(device, graph, output, most_rows)) {}

Rows GraphRunner::run(const Batch& batch, std::span<const Rows> inputs) {
  if (!plan_) return runner_.run(program_, batch, nullptr, inputs);
  for (size_t input = 0; input < inputs.size(); ++input) {
    for (int row = 0; row < inputs[input].count; ++row) plan_->feed(input, row, inputs[input][row]);
  }
  return plan_->replay(batch);
}

}  // namespace tandem
