#include "runtime/eager.h"

namespace tandem {

Rows EagerRunner::run(const Program& program, const Batch& batch, const Observer& observe,
                      std::span<const Rows> inputs) {
  const tandem_step step = batch.step(device_.pool->size());
  const auto dying = program.last_uses();
  std::vector<tandem_tensor> tensors(program.values.size());
  buffers_.clear();
  buffers_.resize(program.values.size());
  const auto allocate = [&](ValueId id) {
    const ValueInfo& value = program.values[id];
    const int rows = value.rows_in(batch);
    buffers_[id] = DeviceBuffer(device_.packs.front(), value.bytes(rows));
    tensors[id] = make_tensor(value, rows, buffers_[id].data());
  };

  for (size_t input = 0; input < inputs.size(); ++input) {
    allocate(program.inputs[input]);
    for (int row = 0; row < inputs[input].count; ++row) {
      write_row(tensors[program.inputs[input]], row, inputs[input][row]);
    }
  }
  for (size_t index = 0; index < program.nodes.size(); ++index) {
    const Node& node = program.nodes[index];
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) allocate(output);
    }
    OpSequence(device_, {&node, 1}, tensors).run(step);
    if (observe) observe(node, tensors);
    for (const ValueId dead : dying[index]) buffers_[dead] = {};
  }
  taps_.clear();
  for (const ValueId tap : program.taps) {
    taps_.push_back(rows_of(tensors[tap], program.values[tap].rows_in(batch)));
  }
  return rows_of(tensors[program.result], program.result_rows(batch));
}

}  // namespace tandem
