#include "runtime/eager.h"

namespace tandem {

Rows EagerRunner::run(const Program& program, const Batch& batch, const Observer& observe) {
  const tandem_step step = batch.step(device_.pool->size());
  const auto dying = program.last_uses();
  std::vector<tandem_tensor> tensors(program.values.size());
  buffers_.clear();
  buffers_.resize(program.values.size());

  for (size_t index = 0; index < program.nodes.size(); ++index) {
    const Node& node = program.nodes[index];
    for (const ValueId output : node.outputs) {
      if (output == kNoValue) continue;
      const ValueInfo& value = program.values[output];
      const int rows = value.rows_in(batch);
      buffers_[output] = DeviceBuffer(device_.packs.front(), value.bytes(rows));
      tensors[output] = make_tensor(value, rows, buffers_[output].data());
    }
    OpSequence(device_, {&node, 1}, tensors).run(step);
    if (observe) observe(node, tensors);
    for (const ValueId dead : dying[index]) buffers_[dead] = {};
  }
  taps_.clear();
  for (const ValueId tap : program.taps) {
    taps_.push_back(rows_of(tensors[tap], program.values[tap].rows_in(batch)));
  }
  return rows_of(tensors[program.result], batch.output_rows());
}

}  // namespace tandem
