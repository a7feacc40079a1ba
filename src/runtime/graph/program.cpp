#include "runtime/graph/program.h"

#include <algorithm>
#include <map>

#include "runtime/graph/ops.h"

namespace tandem {
namespace {

std::vector<Node> live_nodes(const Graph& graph, const std::vector<ValueId>& wanted) {
  std::vector<bool> needed(graph.values.size());
  for (const ValueId value : wanted) needed[value] = true;
  std::vector<Node> live;
  for (size_t index = graph.nodes.size(); index-- > 0;) {
    const Node& node = graph.nodes[index];
    if (!op_info(node.kind).writes_state && !needed[node.outputs[0]]) continue;
    for (const ValueId input : node.inputs) {
      if (input != kNoValue) needed[input] = true;
    }
    live.push_back(node);
  }
  std::ranges::reverse(live);
  return live;
}

}  // namespace

std::vector<ValueId> Program::exposed() const {
  std::vector<ValueId> all = inputs;
  all.insert(all.end(), taps.begin(), taps.end());
  if (result != kNoValue) all.push_back(result);
  return all;
}

std::vector<std::vector<ValueId>> Program::last_uses() const {
  std::vector<std::vector<ValueId>> dying(nodes.size());
  std::vector<bool> used_later(values.size());
  for (const ValueId value : exposed()) used_later[value] = true;
  for (size_t index = nodes.size(); index-- > 0;) {
    for (const ValueId input : nodes[index].inputs) {
      if (input == kNoValue || used_later[input]) continue;
      used_later[input] = true;
      dying[index].push_back(input);
    }
  }
  return dying;
}

Program lower(const Graph& graph, ValueId result) {
  Program program{graph.values, {}, result, graph.inputs, {}};
  if (result != kNoValue) program.taps = graph.taps;
  std::map<std::pair<ValueId, tandem_type>, ValueId> quantized;
  for (Node node : live_nodes(graph, program.exposed())) {
    if (op_info(node.kind).quantizes_input && node.weights[0]->descriptor.type == TANDEM_INT) {
      const ValueId input = node.inputs[0];
      const tandem_type type =
          node.weights[0]->descriptor.rotated != 0 ? TANDEM_ROTATED_Q8 : TANDEM_Q8;
      const auto [form, is_new] =
          quantized.try_emplace({input, type}, static_cast<ValueId>(program.values.size()));
      if (is_new) {
        program.values.push_back(graph.values[input]);
        program.values.back().type = type;
        Node& quantize = program.nodes.emplace_back(TANDEM_OP_QUANTIZE);
        quantize.inputs[0] = input;
        quantize.outputs[0] = form->second;
        quantize.flags = node.flags & TANDEM_OUTPUT_ROWS;
      }
      node.inputs[0] = form->second;
    }
    program.nodes.push_back(node);
  }
  return program;
}

}  // namespace tandem
