#include "runtime/exec/eager.h"

#include "runtime/exec/device_lock.h"

namespace tandem {

Rows EagerRunner::run(const Program& program, const Batch& batch, const Observer& observe,
                      std::span<const Rows> inputs) {
  const PackPtr& pack = device_.packs.front();
  const tandem_step step = batch.step(device_.pool->size());
  const auto dying = program.last_uses();
  std::vector<tandem_tensor> tensors(program.values.size());
  buffers_.clear();
  buffers_.resize(program.values.size());
  const auto allocate = [&](ValueId id) {
    const ValueInfo& value = program.values[id];
    const int rows = value.rows_in(batch);
    buffers_[id] = DeviceBuffer(pack, value.bytes(rows));
    tensors[id] = make_tensor(value, rows, buffers_[id].data());
  };

  for (size_t input = 0; input < inputs.size(); ++input) {
    allocate(program.inputs[input]);
    const tandem_tensor& tensor = tensors[program.inputs[input]];
    HostRows rows(pack);
    for (int row = 0; row < inputs[input].count; ++row) rows.write(tensor, row, inputs[input][row]);
    rows.send(tensor);
  }
  DeviceLock lock(*pack);
  lock.begin(step);
  for (size_t index = 0; index < program.nodes.size(); ++index) {
    const Node& node = program.nodes[index];
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) allocate(output);
    }
    OpSequence op(device_, {&node, 1}, tensors);
    op.run(step);
    lock.wait();
    last_pack_ = &op.pack_of(0);
    if (observe) observe(node, tensors);
    for (const ValueId dead : dying[index]) buffers_[dead] = {};
  }
  while (host_rows_.size() <= program.taps.size()) host_rows_.emplace_back(pack);
  taps_.clear();
  for (const ValueId tap : program.taps) {
    HostRows& rows = host_rows_[taps_.size() + 1];
    taps_.push_back(rows.read(tensors[tap], program.values[tap].rows_in(batch)));
  }
  return host_rows_.front().read(tensors[program.result], program.result_rows(batch));
}

}  // namespace tandem
