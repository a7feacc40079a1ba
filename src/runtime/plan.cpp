#include "runtime/plan.h"

#include "runtime/arena.h"

namespace tandem {

Plan::Plan(const Device& device, const Graph& graph, std::optional<Capability> output, int max_rows)
    : max_rows_(max_rows),
      threads_(device.pool->size()),
      program_(fuse(lower(graph, output ? graph.result(*output) : kNoValue))),
      tensors_(place_values(device.packs.front())),
      ops_(device, program_.nodes, tensors_),
      taps_(program_.taps.size()) {}

std::vector<tandem_tensor> Plan::place_values(const PackPtr& pack) {
  const auto [offsets, end] = place_by_lifetime(program_, max_rows_);
  arena_ = DeviceBuffer(pack, end);
  std::vector<tandem_tensor> tensors;
  tensors.reserve(offsets.size());
  for (size_t id = 0; id < offsets.size(); ++id) {
    tensors.push_back(make_tensor(program_.values[id], max_rows_, arena_.data() + offsets[id]));
  }
  return tensors;
}

void Plan::feed(size_t input, int row, std::span<const float> values) {
  write_row(tensors_[program_.inputs[input]], row, values);
}

Rows Plan::replay(const Batch& batch) {
  ops_.run(batch.step(threads_));
  for (size_t index = 0; index < taps_.size(); ++index) {
    const ValueId tap = program_.taps[index];
    taps_[index] = rows_of(tensors_[tap], program_.values[tap].rows_in(batch));
  }
  if (program_.result == kNoValue) return {};
  return rows_of(tensors_[program_.result], program_.result_rows(batch));
}

}  // namespace tandem
