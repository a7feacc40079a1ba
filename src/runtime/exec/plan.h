#pragma once

#include <optional>
#include <vector>

#include "runtime/exec/batch.h"
#include "runtime/exec/host_rows.h"
#include "runtime/exec/op_sequence.h"
#include "runtime/exec/step_graphs.h"
#include "runtime/graph/program.h"

namespace tandem {

// A forward pass captured once: fused, with kernels resolved and buffers placed in one arena. Row
// counts, sequences and page tables are data, so it serves every batch of up to `max_rows` rows.
class Plan {
 public:
  // Without an `output` it only writes the state.
  Plan(const Device& device, const Graph& graph, std::optional<Capability> output, int max_rows);

  [[nodiscard]] bool fits(const Batch& batch) const { return batch.rows() <= max_rows_; }

  // Sets one row of one of the graph's inputs, for the next replay.
  void feed(size_t input, int row, std::span<const float> values);

  // Runs the plan with no lookups. It allocates only on a GPU, for the first batch of each size.
  Rows replay(const Batch& batch);
  // Returns true if a GPU has no graph for this batch, so that replay() launches its ops one by
  // one.
  [[nodiscard]] bool runs_op_by_op(const Batch& batch) const {
    return !pack_->on_cpu() && !launches(batch.step(threads_));
  }
  // Returns the taps of the last replay.
  [[nodiscard]] std::span<const Rows> taps() const { return taps_; }

  [[nodiscard]] const Program& program() const { return program_; }
  [[nodiscard]] const Pack& pack_of(size_t node) const { return ops_.pack_of(node); }
  [[nodiscard]] int64_t arena_bytes() const { return arena_.size(); }

 private:
  std::vector<tandem_tensor> place_values();
  [[nodiscard]] bool launches(const tandem_step& step) const {
    return graphs_.serves(step) && !ops_.is_timed();
  }
  void run(const tandem_step& step);

  PackPtr pack_;
  int max_rows_;
  int threads_;
  Program program_;
  DeviceBuffer arena_;
  std::vector<tandem_tensor> tensors_;
  OpSequence ops_;
  StepGraphs graphs_;
  std::vector<HostRows> host_inputs_;
  std::vector<HostRows> host_taps_;
  HostRows host_result_;
  std::vector<Rows> taps_;
};

}  // namespace tandem
