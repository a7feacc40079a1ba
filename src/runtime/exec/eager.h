#pragma once

#include <functional>

#include "runtime/exec/batch.h"
#include "runtime/exec/host_rows.h"
#include "runtime/exec/op_sequence.h"
#include "runtime/graph/program.h"

namespace tandem {

// Runs a program one op at a time, giving each value its memory when it is written. This is the
// plain path: it takes any batch, and plans are tested against it.
class EagerRunner {
 public:
  // Called after each node, with every tensor by ValueId.
  using Observer = std::function<void(const Node&, std::span<const tandem_tensor>)>;

  explicit EagerRunner(Device device) : device_(std::move(device)) {}

  Rows run(const Program& program, const Batch& batch, const Observer& observe = nullptr,
           std::span<const Rows> inputs = {});
  [[nodiscard]] std::span<const Rows> taps() const { return taps_; }

 private:
  Device device_;
  std::vector<DeviceBuffer> buffers_;  // The result's and the taps' last until the next run.
  std::vector<HostRows> host_rows_;    // For the result, and then for each tap.
  std::vector<Rows> taps_;
};

}  // namespace tandem
