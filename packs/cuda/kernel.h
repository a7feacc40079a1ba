#pragma once

// The host-side code that the ops share.

#include <cstdint>
#include <memory>

#include "tandem/kernel_pack.h"

namespace tandem::cuda {

inline constexpr int kWarp = 32;
static_assert(kWarp == TANDEM_BLOCK && kWarp == TANDEM_PAGE_POSITIONS);

// A step of up to this many rows is limited by memory bandwidth. With quantised weights it uses
// only our own kernels, and its rows' bits do not depend on each other.
inline constexpr int kFewRows = 32;
inline constexpr int kMaxHeadDim = 512;

inline int ceil_div(int64_t count, int64_t step) {
  return static_cast<int>((count + step - 1) / step);
}
inline int width_of(const tandem_tensor& tensor) {
  return static_cast<int>(tensor.shape[tensor.rank - 1]);
}
inline int padded(int64_t width) { return static_cast<int>(tandem_padded(width)); }

// A prepared op.
class Kernel {
 public:
  explicit Kernel(const tandem_op& op) : op_(op) {}
  virtual ~Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  [[nodiscard]] virtual int64_t workspace_bytes() const { return 0; }
  // Queues the work for as many rows as the task's step has. The device's own step may have fewer.
  virtual void queue(const tandem_task& task) const = 0;

  [[nodiscard]] int rows(const tandem_step& step) const {
    return (op_.flags & TANDEM_OUTPUT_ROWS) != 0 ? step.output_rows : step.rows;
  }

 protected:
  const tandem_op& op_;
};

using KernelPtr = std::unique_ptr<Kernel>;

// These take only an op for which is_offered() is true.
KernelPtr prepare_embed(const tandem_op& op);
KernelPtr prepare_row_op(const tandem_op& op);
KernelPtr prepare_norm(const tandem_op& op);
KernelPtr prepare_linear(const tandem_op& op);
KernelPtr prepare_kv_write(const tandem_op& op);
KernelPtr prepare_attention(const tandem_op& op);

}  // namespace tandem::cuda
