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
  // An observer is called after each node, with every tensor indexed by ValueId.
  using Observer = std::function<void(const Node&, std::span<const tandem_tensor>)>;

  explicit EagerRunner(Device device) : device_(std::move(device)) {}

  Rows run(const Program& program, const Batch& batch, const Observer& observe = nullptr,
           std::span<const Rows> inputs = {});
  [[nodiscard]] std::span<const Rows> taps() const { return taps_; }
  // Returns the pack that ran the last node.
  [[nodiscard]] const Pack* last_pack() const { return last_pack_; }

 private:
  Device device_;
  const Pack* last_pack_ = nullptr;
  std::vector<DeviceBuffer> buffers_;  // The result and the taps are kept until the next run.
  std::vector<HostRows> host_rows_;    // One for the result, and then one for each tap.
  std::vector<Rows> taps_;
};

}  // namespace tandem
