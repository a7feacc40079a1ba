#include "runtime/graph/ops.h"

#include <fmt/format.h>

#include "runtime/graph/layer_state.h"
#include "runtime/graph/op_examples.h"

namespace tandem {
namespace {

std::string format_of(const tandem_weight& weight) {
  if (weight.type == TANDEM_INT) return fmt::format("q{}", weight.bits);
  return weight.type == TANDEM_F32 ? "f32" : weight.type == TANDEM_F16 ? "f16" : "bf16";
}

OpCost matmul_cost(const Node& node, const InputWidths& /*inputs*/) {
  OpCost cost{.integer = node.weights[0]->descriptor.type == TANDEM_INT};
  int64_t channels = 0;
  std::string formats;
  for (const Weight* weight : node.weights) {
    if (weight == nullptr) continue;
    channels += weight->descriptor.rows;
    cost.weight_bytes += static_cast<double>(weight->bytes);
    cost.row_operations += 2.0 * weight->descriptor.rows * weight->descriptor.columns;
    const std::string format = format_of(weight->descriptor);
    if (!formats.ends_with(format)) formats.append(formats.empty() ? "" : "+").append(format);
  }
  cost.shape = fmt::format("{}x{} {}{}", channels, node.weights[0]->descriptor.columns, formats,
                           (node.flags & TANDEM_GATED) != 0 ? " gated" : "");
  return cost;
}

OpCost experts_cost(const Node& node, const InputWidths& inputs) {
  const tandem_weight& first = node.weights[0]->descriptor;
  const Weight* down = node.weights[2];
  const int64_t experts =
      down != nullptr ? down->descriptor.rows / padded_width(inputs[0]) : node.window;
  const int64_t used = inputs[1] / 2;  // A route has an index and a share for each.
  OpCost cost = matmul_cost(node, inputs);
  cost.active_share = static_cast<double>(used) / experts;
  cost.row_operations *= cost.active_share;
  cost.shape = fmt::format("{}x{}x{} {}", experts,
                           down != nullptr ? down->descriptor.columns : first.rows / experts,
                           first.columns, format_of(first));
  return cost;
}

OpCost attention_cost(const Node& node, const InputWidths& inputs) {
  const int64_t page_bytes = node.kv == nullptr ? 0 : kv_bytes(*node.kv);
  const bool is_sparse = node.mask == TANDEM_MASK_CHOSEN;
  return {.integer = node.kv != nullptr && node.kv->type == TANDEM_ROTATED_Q8,
          .key_operations = 4.0 * inputs[0],
          .key_bytes = static_cast<double>(page_bytes) / kPagePositions,
          .most_keys = is_sparse ? static_cast<int>(inputs[2] / node.kv->heads * node.window) : 0};
}

OpCost entry_attention_cost(const Node& node, const InputWidths& inputs) {
  const auto& layer = *reinterpret_cast<const tandem_entry_layer*>(node.params);
  const int64_t values = inputs[0] / layer.key_dim * layer.value_dim;
  return {.integer = layer.type == TANDEM_ROTATED_Q8,
          .key_operations = 2.0 * (inputs[0] + inputs[1] + values),
          .key_bytes = static_cast<double>(layer.heads * tandem_entry_bytes(&layer)),
          .most_keys = static_cast<int>(inputs[2] * node.window)};
}

OpCost index_select_cost(const Node& node, const InputWidths& inputs) {
  const auto& layer = *reinterpret_cast<const tandem_index_layer*>(node.params);
  return {.integer = layer.type == TANDEM_ROTATED_Q8,
          .key_operations = 2.0 * inputs[0] / layer.key_positions,
          .key_bytes = static_cast<double>(tandem_index_page_bytes(&layer)) / kPagePositions};
}

OpCost delta_rule_cost(const Node& node, const InputWidths& /*inputs*/) {
  constexpr double kCellOperations = 7;  // One multiply and three fused multiply-adds.
  const tandem_delta_layer& layer = *node.delta;
  return {.row_operations = kCellOperations * layer.value_heads * layer.key_dim * layer.value_dim,
          .sequence_bytes = 2.0 * layer.value_heads * layer.states.bytes};
}

OpCost causal_convolve_cost(const Node& node, const InputWidths& inputs) {
  const auto& layer = *reinterpret_cast<const tandem_conv_layer*>(node.params);
  return {.row_operations = 2.0 * layer.taps * inputs[0],
          .sequence_bytes = 2.0 * sizeof(float) * (layer.taps - 1) * inputs[0]};
}

OpCost selective_scan_cost(const Node& node, const InputWidths& /*inputs*/) {
  constexpr double kCellOperations = 5;  // One multiply and two fused multiply-adds.
  const auto& layer = *reinterpret_cast<const tandem_scan_layer*>(node.params);
  return {.row_operations = kCellOperations * layer.heads * layer.head_dim * layer.state_dim,
          .sequence_bytes = 2.0 * layer.heads * layer.states.bytes};
}

bool always(const Node& /*node*/, int /*block*/) { return true; }
bool with_whole_gain(const Node& node, int /*block*/) {
  return node.head_dim == 0 || (node.flags & TANDEM_WHOLE_GAIN) != 0;
}
bool if_capped(const Node& node, int /*block*/) { return (node.flags & TANDEM_CAPPED) != 0; }
bool if_widening(const Node& node, int /*block*/) { return (node.flags & TANDEM_WIDENING) != 0; }
bool if_heads_fill_blocks(const Node& node, int block) { return node.head_dim % block == 0; }

constexpr std::string_view kHasEntries = "has latent or sparse attention";

constexpr OpInfo kOps[]{
    {.name = "embed"},
    {.name = "select_rows"},
    {.name = "add"},
    {.name = "multiply", .may_write_q8 = always},
    {.name = "activate", .may_write_q8 = if_capped},
    {.name = "quantize"},
    {.name = "norm", .may_write_q8 = with_whole_gain},
    {.name = "linear",
     .quantizes_input = true,
     .may_write_q8 = always,
     .cost = matmul_cost,
     .example = linear_example},
    {.name = "rope_table"},
    {.name = "rope"},
    {.name = "kv_write", .writes_state = true},
    {.name = "attention",
     .may_write_q8 = if_heads_fill_blocks,
     .cost = attention_cost,
     .example = attention_example},
    {.name = "concatenate", .example = concatenate_example},
    {.name = "convolve",
     .cost = matmul_cost,
     .example = convolve_example,
     .cpu_only = "is an image model"},
    {.name = "group_norm", .cpu_only = "is an image model"},
    {.name = "scale", .example = scale_example},
    {.name = "slice"},
    {.name = "route", .cpu_only = "has experts"},
    {.name = "experts",
     .quantizes_input = true,
     .may_write_q8 = if_widening,
     .cost = experts_cost,
     .example = experts_example,
     .cpu_only = "has experts"},
    {.name = "delta_rule",
     .writes_state = true,
     .may_write_q8 = if_heads_fill_blocks,
     .cost = delta_rule_cost,
     .example = delta_rule_example,
     .cpu_only = "has recurrent layers"},
    {.name = "causal_convolve",
     .writes_state = true,
     .may_write_q8 = always,
     .cost = causal_convolve_cost,
     .example = causal_convolve_example,
     .cpu_only = "has recurrent layers"},
    {.name = "selective_scan",
     .writes_state = true,
     .cost = selective_scan_cost,
     .example = selective_scan_example,
     .cpu_only = "has recurrent layers"},
    {.name = "entry_write", .writes_state = true, .cpu_only = kHasEntries},
    {.name = "entry_attention",
     .may_write_q8 = if_heads_fill_blocks,
     .cost = entry_attention_cost,
     .example = sparse_attention_example,
     .cpu_only = kHasEntries},
    {.name = "index_write", .writes_state = true, .cpu_only = kHasEntries},
    {.name = "index_select", .cost = index_select_cost, .cpu_only = kHasEntries},
    {.name = "sum", .example = sum_example, .cpu_only = "has several residual streams"},
    {.name = "insert", .example = insert_example, .cpu_only = "reads images"},
    {.name = "clamp", .may_write_q8 = always, .cpu_only = "reads images"},
};

}  // namespace

std::span<const OpInfo> all_ops() { return kOps; }

std::string_view why_cpu_only(const Node& node, const Graph& graph) {
  if (node.cap != 0) return "caps its attention scores";
  if (node.kind == TANDEM_OP_ROPE_TABLE && node.vectors[1] != nullptr)
    return "scales its queries by position";
  if (node.kind == TANDEM_OP_ACTIVATE && node.inputs[1] != kNoValue) return "caps its gates";
  if (node.kind == TANDEM_OP_LINEAR && node.weights[0]->descriptor.heads > 0) return kHasEntries;
  if (node.activation > TANDEM_SIGMOID) return "has a squared ReLU or a softplus";
  if (node.kind == TANDEM_OP_MULTIPLY) {
    const int64_t factors = graph.values[node.inputs[1]].width;
    if (factors != 1 && factors != graph.values[node.inputs[0]].width) return "gates each head";
  }
  return op_info(node.kind).cpu_only;
}

OpCost cost_of(const Node& node, const InputWidths& inputs) {
  const auto cost = op_info(node.kind).cost;
  return cost == nullptr ? OpCost{} : cost(node, inputs);
}

OpCost cost_of(const Node& node, const Graph& graph) {
  InputWidths widths{};
  for (size_t i = 0; i < widths.size(); ++i) {
    if (node.inputs[i] != kNoValue) widths[i] = graph.values[node.inputs[i]].width;
  }
  return cost_of(node, widths);
}

}  // namespace tandem
