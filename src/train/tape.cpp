#include "train/tape.h"

#include <stdexcept>

#include "base/error.h"
#include "runtime/graph/ops.h"
#include "runtime/graph/program.h"
#include "train/derivatives.h"

namespace tandem::train {

const Matrix& Gradient::sum() {
  if (!sum_) sum_ = Matrix::zeros(rows_, width_);
  return sum_;
}

void Gradient::add_product(const Compute& compute, View a, View b) {
  const Into into = sum_ ? Into::add : Into::replace;
  if (!sum_) sum_ = Matrix(rows_, width_);
  compute.multiply(a, b, sum_.view(), into);
}

Variable Tape::record(Matrix value, Backward backward) {
  if (!learns_) return {std::move(value), nullptr};
  auto gradient = std::make_shared<Gradient>(value.rows(), value.width());
  steps_.emplace_back(gradient, std::move(backward));
  return {std::move(value), std::move(gradient)};
}

void Tape::backward() {
  caches_.clear();
  // Each step's memory is freed as soon as it has been used.
  for (; !steps_.empty(); steps_.pop_back()) {
    const auto& [gradient, step] = steps_.back();
    if (!gradient->empty()) step(gradient->sum());
  }
}

Tape::Results Tape::run(const Pass& pass, std::vector<Variable> inputs) {
  const Program program = lower(*pass.graph, pass.graph->result(Capability::hidden_states));
  const auto dying = program.last_uses();
  std::vector<Variable> values(program.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[program.inputs[i]] = std::move(inputs[i]);
  const auto at = [&](ValueId id) { return id == kNoValue ? Variable() : values[id]; };

  for (size_t index = 0; index < program.nodes.size(); ++index) {
    const Node& node = program.nodes[index];
    if (node.kind == TANDEM_OP_KV_WRITE) {
      caches_[node.kv].push_back({at(node.inputs[0]), at(node.inputs[2])});
    } else {
      values[node.outputs[0]] = apply(node, pass, at(node.inputs[0]), at(node.inputs[1]));
    }
    for (const ValueId dead : dying[index]) values[dead] = {};
  }
  Results results{at(program.result), {}};
  for (const ValueId tap : program.taps) results.taps.push_back(values[tap]);
  return results;
}

Matrix Tape::run_on_pack(Node node, const Pass& pass, const Matrix& a, const Matrix& b) const {
  const ValueInfo& info = pass.graph->values[node.outputs[0]];
  auto step = abi_struct<tandem_step>();
  step.threads = compute_.device().pool->size();
  step.rows = static_cast<int32_t>(pass.tokens.size());
  step.output_rows = static_cast<int32_t>(pass.outputs.size());
  step.tokens = pass.tokens.data();
  step.positions = pass.positions.data();
  step.outputs = pass.outputs.data();

  Matrix result(info.output_rows ? step.output_rows : step.rows, info.width);
  std::vector<tandem_tensor> tensors;
  const auto number = [&](const Matrix& matrix) {
    if (!matrix) return kNoValue;
    tensors.push_back(make_tensor({matrix.width(), false}, matrix.rows(), matrix.view().data));
    return static_cast<ValueId>(tensors.size() - 1);
  };
  node.inputs = {number(a), number(b), kNoValue, kNoValue};
  node.outputs[0] = number(result);
  OpSequence(compute_.device(), {&node, 1}, tensors).run(step);
  return result;
}

// Each closure holds only the values that its derivative reads.
Variable Tape::apply(const Node& node, const Pass& pass, const Variable& a, const Variable& b) {
  if (node.kind == TANDEM_OP_LINEAR) return linear(node, a);
  if (node.kind == TANDEM_OP_ATTENTION) return attend(node, pass, a);
  const Matrix y = run_on_pack(node, pass, a.value, b.value);
  const Parameter* gain = draft_.parameter_of(node.vectors[0]);
  if (gain == nullptr && !a.gradient && !b.gradient) return {y, nullptr};

  const Compute* compute = &compute_;
  switch (node.kind) {
    case TANDEM_OP_NORM:
      return record(y, [=, epsilon = node.epsilon](const Matrix& dy) {
        norm_backward(*compute, a.value, gain->value, epsilon, dy,
                      a.gradient ? a.gradient->sum() : Matrix(), gain->gradient);
      });
    case TANDEM_OP_ADD:
    case TANDEM_OP_CONCATENATE:
      return record(y, [compute, da = a.gradient, db = b.gradient,
                        b_column = y.width() - b.value.width()](const Matrix& dy) {
        if (da) copy_backward(*compute, 0, dy, da->sum());
        if (db) copy_backward(*compute, b_column, dy, db->sum());
      });
    case TANDEM_OP_MULTIPLY:
      return record(y, [=](const Matrix& dy) {
        if (a.gradient) multiply_backward(*compute, b.value, dy, a.gradient->sum());
        if (b.gradient) multiply_backward(*compute, a.value, dy, b.gradient->sum());
      });
    case TANDEM_OP_ACTIVATE:
      if (node.activation != TANDEM_SILU) break;
      return record(
          y, [=](const Matrix& dy) { silu_backward(*compute, a.value, y, dy, a.gradient->sum()); });
    case TANDEM_OP_ROPE:
      return record(y, [compute, da = a.gradient, table = b.value](const Matrix& dy) {
        rope_backward(*compute, table, dy, da->sum());
      });
    case TANDEM_OP_SELECT_ROWS:
      return record(y, [compute, da = a.gradient, rows = pass.outputs](const Matrix& dy) {
        select_backward(*compute, rows, dy, da->sum());
      });
    default:
      break;
  }
  throw std::logic_error(fmt::format("this '{}' op has no derivative", op_name(node.kind)));
}

Variable Tape::linear(const Node& node, const Variable& x) {
  const Parameter* weight = draft_.parameter_of(node.weights[0]);
  const ShardGroup* shards = &draft_.shards();
  const Matrix whole = shards->gather(weight->value);
  const Matrix y(x.value.rows(), whole.rows());
  compute_.multiply(x.value.view(), whole.view().transposed(), y.view(), Into::replace);
  // The weight is gathered again, so that only one is ever whole.
  return record(y, [compute = &compute_, shards, weight, x](const Matrix& dy) {
    shards->accumulate(weight->gradient, [&](const Matrix& sum) {
      compute->multiply(dy.view().transposed(), x.value.view(), sum.view(), Into::add);
    });
    if (x.gradient)
      x.gradient->add_product(*compute, dy.view(), shards->gather(weight->value).view());
  });
}

Variable Tape::attend(const Node& node, const Pass& pass, const Variable& queries) {
  const std::vector<Cached>& cache = caches_.at(node.kv);
  Attention attention{queries.value, {}, node.head_dim, node.scale};
  for (size_t source = 0; source < cache.size(); ++source) {
    KeySet& set = attention.sets.emplace_back();
    set.keys = cache[source].keys.value;
    set.values = cache[source].values.value;
    for (int row = 0; row < queries.value.rows(); ++row) {
      set.seen.push_back(pass.sees(node, row, source));
    }
  }
  const Matrix y = attention.forward(compute_);
  return record(y, [compute = &compute_, attention, cache, queries](const Matrix& dy) mutable {
    for (size_t source = 0; source < cache.size(); ++source) {
      attention.sets[source].key_gradient = cache[source].keys.gradient->sum();
      attention.sets[source].value_gradient = cache[source].values.gradient->sum();
    }
    attention.backward(*compute, dy, queries.gradient->sum());
  });
}

}  // namespace tandem::train
