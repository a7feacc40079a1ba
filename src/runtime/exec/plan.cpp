#include "runtime/exec/plan.h"

#include "runtime/exec/arena.h"
#include "runtime/split/split_program.h"

namespace tandem {

Plan::Plan(const Device& device, const Graph& graph, std::optional<Capability> output, int max_rows)
    : pack_(device.packs.front()),
      max_rows_(max_rows),
      threads_(device.pool->size()),
      program_(
          split_among(device.ranks, fuse(lower(graph, output ? graph.result(*output) : kNoValue)))),
      tensors_(place_values()),
      ops_(device, program_.nodes, tensors_),
      graphs_(pack_, max_rows, output.has_value()),
      host_result_(pack_),
      taps_(program_.taps.size()) {
  while (host_inputs_.size() < program_.inputs.size()) host_inputs_.emplace_back(pack_);
  while (host_taps_.size() < taps_.size()) host_taps_.emplace_back(pack_);
}

std::vector<tandem_tensor> Plan::place_values() {
  const auto [offsets, end] = place_by_lifetime(program_, max_rows_);
  arena_ = DeviceBuffer(pack_, end);
  std::vector<tandem_tensor> tensors;
  tensors.reserve(offsets.size());
  for (size_t id = 0; id < offsets.size(); ++id) {
    tensors.push_back(make_tensor(program_.values[id], max_rows_, arena_.data() + offsets[id]));
  }
  return tensors;
}

void Plan::feed(size_t input, int row, std::span<const float> values) {
  host_inputs_[input].write(tensors_[program_.inputs[input]], row, values);
}

void Plan::run(const tandem_step& step) {
  DeviceLock lock(*pack_);
  const bool as_graph = launches(step);
  if (as_graph) graphs_.prepare(step, ops_, lock);
  for (size_t input = 0; input < host_inputs_.size(); ++input) {
    host_inputs_[input].send(tensors_[program_.inputs[input]]);
  }
  lock.begin(step);
  if (as_graph) {
    graphs_.launch(step);
  } else {
    ops_.run(step);
  }
  lock.wait();
}

Rows Plan::replay(const Batch& batch) {
  run(batch.step(threads_));
  for (size_t index = 0; index < taps_.size(); ++index) {
    const ValueId tap = program_.taps[index];
    taps_[index] = host_taps_[index].read(tensors_[tap], program_.values[tap].rows_in(batch));
  }
  if (program_.result == kNoValue) return {};
  return host_result_.read(tensors_[program_.result], program_.result_rows(batch));
}

}  // namespace tandem
