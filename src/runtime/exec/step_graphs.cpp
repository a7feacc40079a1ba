#include "runtime/exec/step_graphs.h"

#include <algorithm>
#include <bit>

namespace tandem {

int StepGraphs::padded_rows(int rows) {
  if (rows < 1 || rows > kLargest) return 0;
  if (rows <= 8) return static_cast<int>(std::bit_ceil(static_cast<unsigned>(rows)));
  return static_cast<int>(round_up(rows, rows <= 256 ? 8 : 16));
}

StepGraphs::StepGraphs(PackPtr pack, int max_rows, bool has_output)
    : pack_(std::move(pack)), has_output_(has_output) {
  if (!pack_->on_cpu() && pack_->api().capture_begin != nullptr) {
    by_size_.resize(std::min(max_rows, kLargest) + 1);
  }
}

// The largest graph is cut down to the plan's own rows.
int StepGraphs::size_for(const tandem_step& step) const {
  const auto largest = static_cast<int>(std::ssize(by_size_) - 1);
  return step.rows > largest ? 0 : std::min(padded_rows(step.rows), largest);
}

bool StepGraphs::serves(const tandem_step& step) const {
  return size_for(step) > 0 && (!has_output_ || 2 * step.output_rows >= step.rows);
}

void StepGraphs::prepare(const tandem_step& step, OpSequence& ops, DeviceLock& lock) {
  const int size = size_for(step);
  Captured& captured = by_size_[size];
  if (captured.graph) return;
  const tandem_pack& api = pack_->api();
  auto shape = abi_struct<tandem_step>();
  shape.threads = step.threads;
  const tandem_step empty = shape;
  shape.rows = shape.output_rows = shape.sequences = size;

  // Libraries set themselves up on a first call, which a capture forbids. With no rows on the
  // device, that call changes no page.
  lock.begin(empty);
  ops.run(shape);
  lock.wait();

  pack_->call("capture a graph", api.capture_begin);
  const uint64_t ops_before = pack_->ops_run();
  ops.run(shape);
  void* graph = nullptr;
  pack_->call("capture a graph", api.capture_end, &graph);
  captured = {{graph, api.destroy_graph}, pack_->ops_run() - ops_before};
}

void StepGraphs::launch(const tandem_step& step) const {
  const Captured& captured = by_size_[size_for(step)];
  pack_->call("launch a graph", pack_->api().launch, captured.graph.get());
  pack_->count_ops(captured.ops);
}

}  // namespace tandem
