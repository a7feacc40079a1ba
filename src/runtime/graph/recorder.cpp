#include "runtime/graph/recorder.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "base/error.h"
#include "runtime/graph/ops.h"

namespace tandem {
namespace {

// Files are checked when they are opened, so a mismatch here is a mistake in a model's code.
void expect(bool holds, tandem_op_kind kind, int64_t given, int64_t wanted) {
  if (holds) return;
  throw std::logic_error(
      fmt::format("{}: a width of {} does not go with {}", op_name(kind), given, wanted));
}

void expect_equal(tandem_op_kind kind, int64_t given, int64_t wanted) {
  expect(given == wanted, kind, given, wanted);
}

void expect_multiple(tandem_op_kind kind, int64_t given, int64_t unit) {
  expect(given % unit == 0, kind, given, unit);
}

}  // namespace

int64_t Value::width() const { return recorder->width(*this); }

Value operator+(Value a, Value b) { return a.recorder->add(a, b); }
Value operator*(Value a, Value b) { return a.recorder->multiply(a, b); }

Value operator*(float factor, Value x) { return x.recorder->scale(x, factor); }

float usual_attention_scale(int head_dim) { return 1 / std::sqrt(static_cast<float>(head_dim)); }

Value Recorder::record(Node node, std::initializer_list<Value> inputs, ValueInfo output) {
  size_t slot = 0;
  for (const Value input : inputs) node.inputs[slot++] = input.id;
  if (output.output_rows) node.flags |= TANDEM_OUTPUT_ROWS;
  node.outputs[0] = static_cast<ValueId>(graph_.values.size());
  graph_.values.push_back(output);
  graph_.nodes.push_back(std::move(node));
  return {this, graph_.nodes.back().outputs[0]};
}

Value Recorder::input(int64_t width, Extent image) {
  graph_.inputs.push_back(static_cast<ValueId>(graph_.values.size()));
  graph_.values.push_back({width, false, TANDEM_F32, image});
  return {this, graph_.inputs.back()};
}

Value Recorder::embed_tokens(const Weight& table, Extent image) {
  Node node(TANDEM_OP_EMBED);
  node.weights[0] = &table;
  return record(node, {}, {table.descriptor.columns, false, TANDEM_F32, image});
}

Value Recorder::embed_positions(const Weight& table, Extent image) {
  const Value result = embed_tokens(table, image);
  graph_.nodes.back().flags |= TANDEM_BY_POSITION;
  return result;
}

Value Recorder::embed_types(const Weight& table) {
  const Value result = embed_tokens(table);
  graph_.nodes.back().flags |= TANDEM_BY_TYPE;
  return result;
}

Value Recorder::embed_on_host(std::shared_ptr<HostOp> op, const tandem_params* settings,
                              int64_t width) {
  Node node(TANDEM_OP_EMBED);
  node.host = std::move(op);
  node.params = settings;
  return record(node, {}, {width, false});
}

Value Recorder::norm(Value x, const Norm& norm, uint32_t flags) {
  Node node(TANDEM_OP_NORM);
  const int64_t length = norm.gain->shape[0];
  expect_multiple(node.kind, info(x).width, length);
  if (norm.bias != nullptr) expect_equal(node.kind, norm.bias->shape[0], length);
  node.vectors = {norm.gain, norm.bias};
  node.head_dim = length == info(x).width ? 0 : static_cast<int>(length);
  node.epsilon = norm.epsilon;
  node.flags = flags;
  return record(node, {x}, info(x));
}

Value Recorder::rms_norm(Value x, const Norm& norm) { return this->norm(x, norm, 0); }

Value Recorder::layer_norm(Value x, const Norm& norm) { return this->norm(x, norm, TANDEM_CENTER); }

Value Recorder::grouped_rms_norm(Value x, const Norm& norm, int groups) {
  expect_equal(TANDEM_OP_NORM, norm.gain->shape[0], width(x));
  expect_multiple(TANDEM_OP_NORM, width(x), groups);
  const Value result = this->norm(x, norm, groups > 1 ? TANDEM_WHOLE_GAIN : 0);
  if (groups > 1) graph_.nodes.back().head_dim = static_cast<int>(width(x) / groups);
  return result;
}

Value Recorder::linear(Value x, const Linear& layer) {
  if (layer.weight->column_order != nullptr) {
    Node sort(TANDEM_OP_SLICE);
    sort.vectors[0] = layer.weight->column_order;
    x = record(sort, {x}, {width(x), info(x).output_rows});
  }
  Node node(info(x).is_image() ? TANDEM_OP_CONVOLVE : TANDEM_OP_LINEAR);
  node.window = info(x).is_image() ? 1 : 0;
  const tandem_weight& weight = layer.weight->descriptor;
  expect_equal(node.kind, info(x).width, std::max<int64_t>(weight.heads, 1) * weight.columns);
  if (layer.bias != nullptr) expect_equal(node.kind, layer.bias->shape[0], weight.rows);
  node.weights[0] = layer.weight;
  node.vectors[0] = layer.bias;
  return record(node, {x}, {weight.rows, info(x).output_rows, TANDEM_F32, extent(x)});
}

Value Recorder::convolve(Value x, const Linear& layer, Stride stride) {
  Node node(TANDEM_OP_CONVOLVE);
  const tandem_weight& weight = layer.weight->descriptor;
  node.window = 3;
  expect_equal(node.kind, padded_width(width(x)) * node.window * node.window, weight.columns);
  node.flags = stride.flags;
  node.weights[0] = layer.weight;
  node.vectors[0] = layer.bias;
  return record(node, {x}, {weight.rows, false, TANDEM_F32, stride.output});
}

Value Recorder::group_norm(Value x, const Norm& norm, int groups) {
  Node node(TANDEM_OP_GROUP_NORM);
  expect_equal(node.kind, norm.gain->shape[0], width(x));
  expect_multiple(node.kind, width(x), groups);
  node.vectors = {norm.gain, norm.bias};
  node.head_dim = static_cast<int>(width(x) / groups);
  node.epsilon = norm.epsilon;
  return record(node, {x}, info(x));
}

Value Recorder::activate(Value x, tandem_activation activation) {
  Node node(TANDEM_OP_ACTIVATE);
  node.activation = activation;
  return record(node, {x}, info(x));
}

Value Recorder::gate_capped(Value gate, Value up, tandem_activation activation, float limit) {
  Node node(TANDEM_OP_ACTIVATE);
  expect_equal(node.kind, width(gate), width(up));
  node.activation = activation;
  node.flags = TANDEM_CAPPED;
  node.scale = limit;
  return record(node, {gate, up}, info(gate));
}

Value Recorder::combine(tandem_op_kind kind, Value a, Value b) {
  if (kind == TANDEM_OP_MULTIPLY) {
    expect_multiple(kind, width(a), width(b));
  } else {
    expect_equal(kind, width(a), width(b));
  }
  if (info(a).output_rows && !info(b).output_rows) b = output_rows(b);
  if (info(b).output_rows && !info(a).output_rows) a = output_rows(a);
  return record(Node(kind), {a, b}, info(a));
}

Value Recorder::add(Value a, Value b) { return combine(TANDEM_OP_ADD, a, b); }

Value Recorder::multiply(Value a, Value b) { return combine(TANDEM_OP_MULTIPLY, a, b); }

Value Recorder::scale(Value x, float factor) {
  Node node(TANDEM_OP_SCALE);
  node.scale = factor;
  return record(node, {x}, info(x));
}

Value Recorder::cap(Value x, float limit) {
  const Value result = scale(x, limit);
  graph_.nodes.back().flags |= TANDEM_CAPPED;
  return result;
}

Value Recorder::clamp(Value x, const Vector& least, const Vector& most) {
  Node node(TANDEM_OP_CLAMP);
  node.vectors = {&least, &most};
  return record(node, {x}, info(x));
}

Value Recorder::insert_given(Value x) { return record(Node(TANDEM_OP_INSERT), {x}, info(x)); }

Value Recorder::add_given(Value x, int64_t first_column) {
  const Value result = insert_given(x);
  graph_.nodes.back().flags |= TANDEM_ADDING;
  graph_.nodes.back().first_column = first_column;
  return result;
}

Value Recorder::slice(Value x, int64_t first_column, int64_t columns) {
  Node node(TANDEM_OP_SLICE);
  expect(first_column + columns <= width(x), node.kind, first_column + columns, width(x));
  node.first_column = first_column;
  return record(node, {x}, {columns, info(x).output_rows});
}

Value Recorder::sum_each_head(Value x, int head_dim, float factor) {
  Node node(TANDEM_OP_SUM);
  expect_multiple(node.kind, width(x), head_dim);
  node.head_dim = head_dim;
  node.scale = factor;
  return record(node, {x}, {width(x) / head_dim, info(x).output_rows});
}

Value Recorder::sum_heads(Value x, int head_dim, float factor) {
  const Value result = sum_each_head(x, head_dim, factor);
  graph_.nodes.back().flags |= TANDEM_GROUPED;
  graph_.values.back().width = head_dim;
  return result;
}

Value Recorder::route(Value logits, const Routing& routing) {
  Node node(TANDEM_OP_ROUTE);
  expect(routing.used <= width(logits), node.kind, width(logits), routing.used);
  node.vectors = {routing.factors, routing.choice_biases};
  node.flags = routing.among_chosen ? TANDEM_AMONG_CHOSEN : 0;
  node.activation = routing.sigmoid ? TANDEM_SIGMOID : TANDEM_IDENTITY;
  node.epsilon = routing.epsilon;
  if (routing.kept_groups < routing.groups) {
    expect_multiple(node.kind, width(logits), routing.groups);
    node.flags |= TANDEM_GROUPED;
    node.head_dim = static_cast<int>(width(logits) / routing.groups);
    node.window = routing.kept_groups;
  }
  return record(node, {logits}, {2 * routing.used, info(logits).output_rows});
}

Value Recorder::experts(Value x, Value routes, const Experts& experts) {
  Node node(TANDEM_OP_EXPERTS);
  expect_equal(node.kind, width(x), experts.gate.weight->descriptor.columns);
  node.weights = {experts.gate.weight, experts.up.weight, experts.down.weight};
  node.vectors = {experts.gate.bias, experts.up.bias, experts.down.bias};
  node.activation = experts.activation;
  node.flags = experts.limit > 0 ? TANDEM_CAPPED : 0;
  node.scale = experts.limit;
  const bool is_split =
      !experts.gate.weight->shards.empty() || !experts.down.weight->shards.empty();
  return is_split ? experts_in_halves(node, x, routes) : record(node, {x, routes}, info(x));
}

// Each shard of the down matrix reads all the inner values, so those need a value of their own.
Value Recorder::experts_in_halves(Node whole, Value x, Value routes) {
  const tandem_weight& down = whole.weights[2]->descriptor;
  Node narrowing(TANDEM_OP_EXPERTS);
  narrowing.weights[0] = std::exchange(whole.weights[2], nullptr);
  narrowing.vectors[0] = std::exchange(whole.vectors[2], nullptr);
  narrowing.flags = TANDEM_NARROWING;
  whole.flags |= TANDEM_WIDENING;
  // Only their costs read this, the number of experts.
  whole.window = narrowing.window = static_cast<int>(down.rows / padded_width(width(x)));
  const Value inner = record(std::move(whole), {x, routes},
                             {width(routes) / 2 * padded_width(down.columns), info(x).output_rows});
  return record(narrowing, {inner, routes}, info(x));
}

Value Recorder::delta_rule(const DeltaInputs& inputs, const DeltaWeights& weights,
                           const tandem_delta_layer& layer) {
  Node node(TANDEM_OP_DELTA_RULE);
  const int64_t values = int64_t{layer.value_heads} * layer.value_dim;
  expect_equal(node.kind, width(inputs.channels), 2 * layer.key_heads * layer.key_dim + values);
  expect_equal(node.kind, width(inputs.gates), values);
  node.vectors = {weights.convolution, weights.decay_rates, weights.decay_biases,
                  weights.norm.gain};
  node.epsilon = weights.norm.epsilon;
  node.head_dim = layer.value_dim;
  node.delta = &layer;
  if (weights.gate != TANDEM_SILU) node.activation = weights.gate;
  return record(node, {inputs.channels, inputs.decays, inputs.rates, inputs.gates},
                info(inputs.gates));
}

Value Recorder::convolve_causally(std::initializer_list<Value> inputs,
                                  const CausalConvolution& convolution) {
  Node node(TANDEM_OP_CAUSAL_CONVOLVE);
  const int taps = convolution.layer->taps;
  for (const Value x : inputs) expect_equal(node.kind, taps * width(x), convolution.taps->shape[0]);
  node.vectors = {convolution.taps, convolution.bias};
  node.activation = convolution.activation;
  node.params = reinterpret_cast<const tandem_params*>(convolution.layer);
  return record(node, inputs, info(*inputs.begin()));
}

Value Recorder::causal_convolve(Value x, const CausalConvolution& convolution) {
  return convolve_causally({x}, convolution);
}

Value Recorder::gated_causal_convolve(Value x, Value before, Value after,
                                      const CausalConvolution& convolution) {
  return convolve_causally({x, before, after}, convolution);
}

Value Recorder::selective_scan(Value channels, Value steps, Value gates, const ScanWeights& weights,
                               const tandem_scan_layer& layer) {
  Node node(TANDEM_OP_SELECTIVE_SCAN);
  const int64_t inner = int64_t{layer.heads} * layer.head_dim;
  expect_equal(node.kind, width(channels), inner + 2 * layer.groups * layer.state_dim);
  expect_equal(node.kind, width(steps), layer.heads);
  expect_equal(node.kind, width(gates), inner);
  node.vectors = {weights.decay_rates, weights.step_biases, weights.skips};
  node.head_dim = layer.head_dim;
  node.params = reinterpret_cast<const tandem_params*>(&layer);
  return record(node, {channels, steps, gates}, info(gates));
}

Value Recorder::concatenate(Value a, Value b) {
  return record(Node(TANDEM_OP_CONCATENATE), {a, b},
                {info(a).width + info(b).width, info(a).output_rows, TANDEM_F32, extent(a)});
}

Value Recorder::rope_table(const Vector& frequencies, float scale) {
  Node node(TANDEM_OP_ROPE_TABLE);
  node.vectors[0] = &frequencies;
  node.scale = scale;
  return record(node, {}, {2 * frequencies.shape[0], false});
}

Value Recorder::rope_table(const Vector& frequencies, float scale, const Vector& factors,
                           int period) {
  const Value table = rope_table(frequencies, scale);
  graph_.nodes.back().vectors[1] = &factors;
  graph_.nodes.back().window = period;
  return table;
}

Value Recorder::rope_table_by_axes(const Vector& frequencies, float scale, const Vector& axes) {
  expect_equal(TANDEM_OP_ROPE_TABLE, axes.shape[0], frequencies.shape[0]);
  const Value table = rope_table(frequencies, scale);
  graph_.nodes.back().vectors[2] = &axes;
  return table;
}

Value Recorder::rope_table_by_runs(const Vector& frequencies, float scale, int run) {
  const Value table = rope_table(frequencies, scale);
  graph_.nodes.back().flags |= TANDEM_GROUPED;
  graph_.nodes.back().head_dim = run;
  return table;
}

Value Recorder::rope(Value x, Value table, int head_dim) {
  Node node(TANDEM_OP_ROPE);
  node.head_dim = std::max(head_dim, static_cast<int>(width(table)));
  expect_multiple(node.kind, info(x).width, node.head_dim);
  return record(node, {x, table}, info(x));
}

KeySource Recorder::cache(Value keys, Value values, const tandem_kv_layer& layer) {
  Node node(TANDEM_OP_KV_WRITE);
  expect_equal(node.kind, info(keys).width, layer.heads * layer.head_dim);
  expect_equal(node.kind, info(values).width, layer.heads * layer.head_dim);
  node.inputs = {keys.id, kNoValue, values.id, kNoValue};
  node.kv = &layer;
  node.head_dim = layer.head_dim;
  graph_.nodes.push_back(node);
  return {TANDEM_KEYS_FROM_PAGES, &layer};
}

Value Recorder::attention(Value queries, KeySource keys, Mask mask, float scale,
                          const Vector* sinks, float cap) {
  Node node(TANDEM_OP_ATTENTION);
  expect_multiple(node.kind, info(queries).width, keys.pages->heads * keys.pages->head_dim);
  node.vectors[1] = sinks;
  node.cap = cap;
  node.keys = keys.kind;
  node.kv = keys.pages;
  node.head_dim = keys.pages->head_dim;
  node.mask = mask.kind;
  node.window = mask.window;
  node.flags =
      (mask.skips_first ? TANDEM_SKIP_FIRST : 0) | (mask.sees_ahead ? TANDEM_SEES_AHEAD : 0);
  node.scale = scale;
  return record(node, {queries}, info(queries));
}

Value Recorder::attention(Value queries, KeySource keys, const Choice& choice, float scale) {
  const Value result = attention(queries, keys, Mask{TANDEM_MASK_CHOSEN, choice.positions}, scale);
  expect_multiple(TANDEM_OP_ATTENTION, width(choice.chosen), keys.pages->heads);
  graph_.nodes.back().inputs[2] = choice.chosen.id;
  return result;
}

void Recorder::cache(Value keys, Value values, const tandem_entry_layer& layer) {
  Node node(TANDEM_OP_ENTRY_WRITE);
  expect_equal(node.kind, width(keys), layer.heads * layer.key_dim);
  expect_equal(node.kind, width(values), layer.heads * layer.value_dim);
  node.inputs = {keys.id, values.id, kNoValue, kNoValue};
  node.params = reinterpret_cast<const tandem_params*>(&layer);
  graph_.nodes.push_back(node);
}

Value Recorder::attention(const EntryQueries& queries, const tandem_entry_layer& layer,
                          const std::optional<Choice>& choice, float scale) {
  Node node(TANDEM_OP_ENTRY_ATTENTION);
  expect_multiple(node.kind, width(queries.for_keys), layer.heads * layer.key_dim);
  const int64_t values = width(queries.for_keys) / layer.key_dim * layer.value_dim;
  if (queries.for_values) {
    expect_equal(node.kind, width(*queries.for_values), values);
    node.inputs[1] = queries.for_values->id;
  }
  if (choice) {
    node.inputs[2] = choice->chosen.id;
    node.window = choice->positions;
  }
  node.params = reinterpret_cast<const tandem_params*>(&layer);
  node.head_dim = layer.value_dim;
  node.scale = scale;
  return record(node, {queries.for_keys}, {values, false});
}

Choice Recorder::choose(Value queries, std::optional<Value> head_weights, Value keys,
                        const tandem_index_layer& layer, int count) {
  Node write(TANDEM_OP_INDEX_WRITE);
  expect_equal(write.kind, width(keys), layer.dim);
  write.inputs[0] = keys.id;
  write.params = reinterpret_cast<const tandem_params*>(&layer);
  graph_.nodes.push_back(write);

  Node node(TANDEM_OP_INDEX_SELECT);
  expect_multiple(node.kind, width(queries), layer.dim);
  const int64_t heads = width(queries) / layer.dim;
  if (head_weights) {
    expect_equal(node.kind, width(*head_weights), heads);
    node.inputs[1] = head_weights->id;
  }
  node.params = write.params;
  return {record(node, {queries}, {(layer.block_keys > 0 ? heads : 1) * count, false}),
          layer.key_positions * std::max(1, layer.block_keys)};
}

Value Recorder::attention_within(Value queries, Value keys, Value values, int head_dim, Mask mask,
                                 float scale, const Vector* distance_biases) {
  Node node(TANDEM_OP_ATTENTION);
  expect_multiple(node.kind, width(keys), head_dim);
  expect_multiple(node.kind, width(queries), width(keys));
  expect_equal(node.kind, width(values), width(keys));
  node.keys = info(queries).is_image() ? TANDEM_KEYS_FROM_IMAGES : TANDEM_KEYS_FROM_ROWS;
  node.head_dim = head_dim;
  node.vectors[3] = distance_biases;
  node.mask = mask.kind;
  node.window = mask.window;
  node.scale = scale;
  return record(node, {queries, keys, values}, info(queries));
}

Value Recorder::attention(Value queries, Value keys, Value values, int heads, Mask mask) {
  expect_equal(TANDEM_OP_ATTENTION, width(keys), width(queries));
  const auto head_dim = static_cast<int>(width(queries) / heads);
  return attention_within(queries, keys, values, head_dim, mask, usual_attention_scale(head_dim));
}

Value Recorder::output_rows(Value x) {
  return record(Node(TANDEM_OP_SELECT_ROWS), {x}, {info(x).width, true});
}

void Recorder::offer(Capability capability, Value result) {
  graph_.results[static_cast<size_t>(capability)] = result.id;
}

}  // namespace tandem
