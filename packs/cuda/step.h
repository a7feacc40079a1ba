#pragma once

// A step as the kernels see it. A CUDA graph freezes its kernels' arguments, so everything that
// changes from step to step lies behind one fixed address.

#include <cuda_runtime_api.h>

#include <cstdint>
#include <vector>

#include "tandem/kernel_pack.h"

namespace tandem::cuda {

struct StepRow {
  int32_t token;
  int32_t position;
  int32_t table;  // Where its sequence's pages start in Step::tables. No two sequences share it.
  // The range of positions that this row's sequence has in this step.
  int32_t first_position;
  int32_t end_position;
};

struct Step {
  int32_t rows;
  int32_t output_rows;
  int64_t lanes;  // The count includes lane 0, which is the ordinary KV pages.
  const StepRow* row;
  const int32_t* outputs;
  const int32_t* tables;  // For each sequence, [position / TANDEM_PAGE_POSITIONS][lanes].
  char* pages;
  int64_t page_bytes;
};

class StepArrays {
 public:
  explicit StepArrays(cudaStream_t stream);

  // Queues the uploads. No earlier step may be in flight.
  void begin(const tandem_step& step);

  [[nodiscard]] const Step* on_device() const { return step_; }
  [[nodiscard]] const int32_t* row_count_for(const tandem_op& op) const {
    return (op.flags & TANDEM_OUTPUT_ROWS) != 0 ? &step_->output_rows : &step_->rows;
  }

 private:
  void make_room();

  cudaStream_t stream_;
  Step* step_;
  // These two live until the step has run, so the asynchronous copies may read them late.
  Step header_{};
  std::vector<int32_t> words_;  // The rows, the outputs and the tables.
  int32_t* device_words_ = nullptr;
  size_t capacity_ = 0;
};

}  // namespace tandem::cuda
