// Implements fuse(): each node absorbs the nodes that exist only to feed it.

#include <algorithm>
#include <optional>
#include <utility>

#include "runtime/graph/ops.h"
#include "runtime/graph/program.h"

namespace tandem {
namespace {

bool is_linear(const Node& node) {
  return node.kind == TANDEM_OP_LINEAR || node.kind == TANDEM_OP_CONVOLVE;
}

bool is_plain_linear(const Node& node) {
  return is_linear(node) && node.activation == TANDEM_IDENTITY && node.inputs[1] == kNoValue &&
         (node.flags & TANDEM_GATED) == 0;
}

bool is_plain_group_norm(const Node& node) {
  return node.kind == TANDEM_OP_GROUP_NORM && node.activation == TANDEM_IDENTITY;
}

bool share_input_and_pack(const Node& a, const Node& b) {
  const Weight& first = *a.weights[0];
  const Weight& second = *b.weights[0];
  return a.inputs[0] == b.inputs[0] && first.pack == second.pack && a.window <= 1 &&
         b.window <= 1 && first.shards.size() == second.shards.size() &&
         first.descriptor.heads == 0 && second.descriptor.heads == 0;
}

bool can_write(const Node& node, tandem_type type) {
  const auto may_write_q8 = op_info(node.kind).may_write_q8;
  return may_write_q8 != nullptr &&
         may_write_q8(node, type == TANDEM_Q8 ? TANDEM_BLOCK : TANDEM_ROTATED_BLOCK);
}

class Fuser {
 public:
  explicit Fuser(const Program& program)
      : values_(program.values), uses_(program.values.size()), producers_(program.values.size()) {
    for (const ValueId value : program.exposed()) ++uses_[value];
    for (const Node& node : program.nodes) {
      for (const ValueId input : node.inputs) {
        if (input != kNoValue) ++uses_[input];
      }
    }
    for (const Node& node : program.nodes) add(node);
  }

  // Plain matmuls of one input, such as Q, K and V, become one op with several outputs.
  [[nodiscard]] std::vector<Node> nodes() const {
    std::vector<Node> merged;
    for (const std::optional<Node>& node : nodes_) {
      if (node && (merged.empty() || !join(merged.back(), *node))) merged.push_back(*node);
    }
    return merged;
  }

 private:
  static bool join(Node& first, const Node& next) {
    if (!is_plain_linear(first) || !is_plain_linear(next) || !share_input_and_pack(first, next)) {
      return false;
    }
    const auto slot = std::ranges::find(first.outputs, kNoValue) - first.outputs.begin();
    if (slot == TANDEM_MAX_OPERANDS) return false;
    first.outputs[slot] = next.outputs[0];
    first.weights[slot] = next.weights[0];
    first.vectors[slot] = next.vectors[0];
    return true;
  }

  // Returns the node that writes `value`, or null unless `value` has exactly one use.
  [[nodiscard]] const Node* feeder(ValueId value) const {
    return uses_[value] == 1 ? &*nodes_[producers_[value]] : nullptr;
  }

  Node take(ValueId value) { return *std::exchange(nodes_[producers_[value]], std::nullopt); }

  void add(const Node& node) {
    if (node.kind == TANDEM_OP_QUANTIZE) {
      // The feeder stays where it is: attention must not move past a later write to its pages.
      const Node* source = feeder(node.inputs[0]);
      if (source != nullptr && can_write(*source, values_[node.outputs[0]].type)) {
        producers_[node.outputs[0]] = producers_[node.inputs[0]];
        nodes_[producers_[node.inputs[0]]]->outputs[0] = node.outputs[0];
        return;
      }
    }
    Node fused = absorb(node);
    fused.outputs = node.outputs;
    if (node.outputs[0] != kNoValue) producers_[node.outputs[0]] = nodes_.size();
    nodes_.emplace_back(fused);
  }

  Node absorb(const Node& node) {
    switch (node.kind) {
      case TANDEM_OP_ACTIVATE:
        return into_activation(node);
      case TANDEM_OP_MULTIPLY:
        return into_gate(node);
      case TANDEM_OP_ADD:
        return into_residual(node);
      case TANDEM_OP_KV_WRITE:
      case TANDEM_OP_ATTENTION:
        return node.keys == TANDEM_KEYS_FROM_PAGES ? with_rope_and_norm(node) : node;
      default:
        return node;
    }
  }

  Node into_activation(const Node& node) {
    const Node* source = feeder(node.inputs[0]);
    if (source == nullptr || !(is_plain_linear(*source) || is_plain_group_norm(*source)) ||
        (node.flags & TANDEM_CAPPED) != 0 || node.activation == TANDEM_SIGNED_ROOT) {
      return node;
    }
    Node fused = take(node.inputs[0]);
    fused.activation = node.activation;
    return fused;
  }

  Node into_gate(const Node& node) {
    const Node* gate = feeder(node.inputs[0]);
    const Node* up = feeder(node.inputs[1]);
    if (gate == nullptr || up == nullptr || !is_linear(*gate) || gate->weights[1] != nullptr ||
        gate->inputs[1] != kNoValue || !is_plain_linear(*up) ||
        values_[node.inputs[0]].width != values_[node.inputs[1]].width ||
        !share_input_and_pack(*gate, *up)) {
      return node;
    }
    Node linear = take(node.inputs[0]);
    const Node second = take(node.inputs[1]);
    linear.flags |= TANDEM_GATED;
    linear.weights[1] = second.weights[0];
    linear.vectors[1] = second.vectors[0];
    return linear;
  }

  Node into_residual(const Node& node) {
    for (const int side : {1, 0}) {
      const Node* source = feeder(node.inputs[side]);
      if (source == nullptr || !is_linear(*source) || source->inputs[1] != kNoValue ||
          values_[node.inputs[side]].image != values_[node.outputs[0]].image) {
        continue;
      }
      Node linear = take(node.inputs[side]);
      linear.inputs[1] = node.inputs[1 - side];
      return linear;
    }
    return node;
  }

  Node with_rope_and_norm(Node node) {
    const auto fed_by = [&](tandem_op_kind kind) {
      const Node* source = feeder(node.inputs[0]);
      return source && source->kind == kind && source->head_dim == node.head_dim ? source : nullptr;
    };
    if (fed_by(TANDEM_OP_ROPE) != nullptr) {
      const Node rope = take(node.inputs[0]);
      node.inputs[0] = rope.inputs[0];
      node.inputs[1] = rope.inputs[1];
    }
    const Node* source = fed_by(TANDEM_OP_NORM);
    if (source != nullptr && (source->flags & TANDEM_CENTER) == 0 && !source->vectors[1]) {
      const Node norm = take(node.inputs[0]);
      node.inputs[0] = norm.inputs[0];
      node.vectors[0] = norm.vectors[0];
      node.epsilon = norm.epsilon;
    }
    return node;
  }

  const std::vector<ValueInfo>& values_;
  std::vector<int> uses_;
  std::vector<size_t> producers_;
  std::vector<std::optional<Node>> nodes_;  // Empty once absorbed.
};

}  // namespace

Program fuse(Program program) {
  program.nodes = Fuser(program).nodes();
  return program;
}

}  // namespace tandem
