#pragma once

#include <functional>

#include "runtime/exec/thread_pool.h"
#include "tandem/kernel_pack.h"

namespace tandem {

// Work that reads the model's files during a step, which no kernel may do. It runs between parallel
// regions, and may throw.
class HostOp {
 public:
  struct Call {
    const tandem_op& op;
    const tandem_step& step;
    ThreadPool& pool;
    const std::function<void()>& run_kernel;
  };

  virtual ~HostOp() = default;

  // Returns true if it runs a pack's kernel for its node, as often as it needs to.
  [[nodiscard]] virtual bool has_kernel() const = 0;
  virtual void run(const Call& call) = 0;
};

}  // namespace tandem
