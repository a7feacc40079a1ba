#pragma once

#include <memory>
#include <vector>

#include "runtime/exec/device_lock.h"
#include "runtime/exec/op_sequence.h"

namespace tandem {

// Holds one plan's CUDA graphs: one for each size that batches are padded to. A graph has as many
// output rows as rows, as in decoding, and the device skips the padding.
class StepGraphs {
 public:
  static constexpr int kLargest = 512;

  // Returns the size of the graph for `rows` rows, or 0 if there is none.
  static int padded_rows(int rows);

  StepGraphs(PackPtr pack, int max_rows, bool has_output);

  // Returns false if most of a graph's outputs would be wasted, as in prefill, and always on a CPU.
  [[nodiscard]] bool serves(const tandem_step& step) const;

  // Captures the step's graph if it is new. That may overwrite any of the ops' tensors.
  void prepare(const tandem_step& step, OpSequence& ops, DeviceLock& lock);
  void launch(const tandem_step& step) const;

 private:
  struct Captured {
    std::unique_ptr<void, void (*)(void*)> graph{nullptr, nullptr};
    uint64_t ops = 0;
  };

  [[nodiscard]] int size_for(const tandem_step& step) const;

  PackPtr pack_;
  bool has_output_;
  std::vector<Captured> by_size_;
};

}  // namespace tandem
