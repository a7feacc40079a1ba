#include "runtime/plan.h"

#include <algorithm>
#include <map>

namespace tandem {

Plan::Plan(const Device& device, const Graph& graph, std::optional<Capability> output, int max_rows)
    : max_rows_(max_rows),
      threads_(device.pool->size()),
      program_(fuse(lower(graph, output ? graph.result(*output) : kNoValue))),
      tensors_(place_values(device.packs.front())),
      ops_(device, program_.nodes, tensors_),
      taps_(program_.taps.size()) {}

// A dead value's place goes to the next value of its size. Layers repeat their sizes, so the arena
// stays about as large as one layer needs.
std::vector<tandem_tensor> Plan::place_values(const PackPtr& pack) {
  // The extra line keeps the rows of different values out of the same cache sets.
  const auto size_of = [&](ValueId id) {
    return round_up(program_.values[id].bytes(max_rows_), 64) + 64;
  };
  const auto dying = program_.last_uses();
  std::vector<int64_t> offsets(program_.values.size());
  std::map<int64_t, std::vector<int64_t>> free_by_size;
  int64_t end = 0;
  for (const ValueId input : program_.inputs) {
    offsets[input] = end;
    end += size_of(input);
  }
  for (size_t index = 0; index < program_.nodes.size(); ++index) {
    for (const ValueId output : program_.nodes[index].outputs) {
      if (output == kNoValue) continue;
      std::vector<int64_t>& free = free_by_size[size_of(output)];
      if (free.empty()) {
        offsets[output] = end;
        end += size_of(output);
      } else {
        offsets[output] = free.back();
        free.pop_back();
      }
    }
    for (const ValueId dead : dying[index]) free_by_size[size_of(dead)].push_back(offsets[dead]);
  }

  arena_ = DeviceBuffer(pack, end);
  std::vector<tandem_tensor> tensors;
  tensors.reserve(offsets.size());
  for (size_t id = 0; id < offsets.size(); ++id) {
    tensors.push_back(make_tensor(program_.values[id], max_rows_, arena_.data() + offsets[id]));
  }
  return tensors;
}

void Plan::feed(size_t input, int row, std::span<const float> values) {
  const int64_t stride = padded_width(std::ssize(values));
  float* start = static_cast<float*>(tensors_[program_.inputs[input]].data) + row * stride;
  std::fill(std::ranges::copy(values, start).out, start + stride, 0.0F);
}

Rows Plan::replay(const Batch& batch) {
  ops_.run(batch.step(threads_));
  for (size_t index = 0; index < taps_.size(); ++index) {
    const ValueId tap = program_.taps[index];
    taps_[index] = rows_of(tensors_[tap], program_.values[tap].rows_in(batch));
  }
  if (program_.result == kNoValue) return {};
  return rows_of(tensors_[program_.result], batch.output_rows());
}

}  // namespace tandem
