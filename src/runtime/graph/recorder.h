#pragma once

#include "runtime/graph/graph.h"

namespace tandem {

class Recorder;

// A handle to an activation of [rows, width].
struct Value {
  Recorder* recorder;
  ValueId id;

  [[nodiscard]] int64_t width() const;
};

Value operator+(Value a, Value b);
Value operator*(Value a, Value b);
Value operator*(float factor, Value x);

struct Linear {
  const Weight* weight;
  const Vector* bias = nullptr;
};

struct Norm {
  const Vector* gain;
  float epsilon;
  const Vector* bias = nullptr;
};

// Each matrix and bias holds one expert after another, with padded rows.
struct Experts {
  Linear gate;
  Linear up;  // Experts without a gate have only `gate` and `down`.
  Linear down;
  tandem_activation activation;
  float limit = 0;  // See TANDEM_CAPPED. 0 means no limit.
};

// Says how a router's logits become experts and shares. See TANDEM_OP_ROUTE.
struct Routing {
  int used;
  bool among_chosen;
  const Vector* factors = nullptr;
  bool sigmoid = false;
  const Vector* choice_biases = nullptr;
  float epsilon = 0;
  int groups = 1;
  int kept_groups = 1;
};

// What an indexer chose for each row: runs or blocks of this many positions.
struct Choice {
  Value chosen;
  int positions;
};

// See TANDEM_OP_ENTRY_ATTENTION.
struct EntryQueries {
  Value for_keys;
  std::optional<Value> for_values = std::nullopt;
};

// See TANDEM_OP_CAUSAL_CONVOLVE.
struct CausalConvolution {
  const tandem_conv_layer* layer;
  const Vector* taps;
  const Vector* bias = nullptr;
  tandem_activation activation = TANDEM_IDENTITY;
};

// Each vector has a value for each head. See TANDEM_OP_SELECTIVE_SCAN.
struct ScanWeights {
  const Vector* decay_rates;
  const Vector* step_biases;
  const Vector* skips;
};

// These hold a Gated DeltaNet layer's vectors and its projected inputs. See TANDEM_OP_DELTA_RULE.
struct DeltaWeights {
  const Vector* convolution;
  const Vector* decay_rates;
  const Vector* decay_biases;
  Norm norm;
  tandem_activation gate = TANDEM_SILU;
};
struct DeltaInputs {
  Value channels;
  Value decays;
  Value rates;
  Value gates;
};

// Says which earlier positions a token attends to.
struct Mask {
  static Mask causal() { return {TANDEM_MASK_CAUSAL, 0}; }
  static Mask none() { return {TANDEM_MASK_NONE, 0}; }
  // Returns a sliding window over the last `positions`, or the causal mask if that is 0.
  static Mask last(int positions) {
    return positions > 0 ? Mask{TANDEM_MASK_WINDOW, positions} : causal();
  }

  // Sees what is less than `positions` away on either side, or everything if that is 0.
  static Mask band(int positions) {
    return positions > 0 ? Mask{TANDEM_MASK_BAND, positions} : none();
  }

  tandem_mask kind;
  int window;
  bool skips_first = false;  // See TANDEM_SKIP_FIRST.
  bool sees_ahead = false;   // See TANDEM_SEES_AHEAD.
};

float usual_attention_scale(int head_dim);  // 1 / sqrt(head_dim)

// Keys and values that attention can read.
struct KeySource {
  tandem_key_source kind;
  const tandem_kv_layer* pages;
};

// Says how a convolution's windows lie on its input.
struct Stride {
  static Stride same(Extent input) { return {input, 0}; }
  static Stride halving(Extent input) {
    return {{(input.height + 1) / 2, (input.width + 1) / 2}, TANDEM_HALVING};
  }
  static Stride halving_padded_after(Extent input) {
    return {{input.height / 2, input.width / 2}, TANDEM_HALVING | TANDEM_PAD_AFTER};
  }
  static Stride doubling(Extent input) { return doubling_to({2 * input.height, 2 * input.width}); }
  // Each side of the output is twice the input's, or one less.
  static Stride doubling_to(Extent output) { return {output, TANDEM_DOUBLING}; }

  Extent output;
  uint32_t flags;
};

// Records a forward pass as plain ops. It computes nothing: fusion, buffers, threads and weight
// formats are decided afterwards.
class Recorder {
 public:
  // Given an extent, each of these yields an image. So does any op that reads an image.
  Value input(int64_t width, Extent image = {});
  Value embed_tokens(const Weight& table, Extent image = {});
  Value embed_positions(const Weight& table, Extent image = {});
  Value embed_types(const Weight& table);
  // Embeds by an op of the host's. `settings` is an ABI struct with all that the result depends on.
  Value embed_on_host(std::shared_ptr<HostOp> op, const tandem_params* settings, int64_t width);

  // If the gain is shorter than x, each head of that length is normalised separately.
  Value rms_norm(Value x, const Norm& norm);
  Value layer_norm(Value x, const Norm& norm);
  // Normalises each of `groups` parts of a row separately. The gain is as wide as the row.
  Value grouped_rms_norm(Value x, const Norm& norm, int groups);

  Value linear(Value x, const Linear& layer);
  Value activate(Value x, tandem_activation activation);
  // Joins a gate and an up as experts with a `limit` do.
  Value gate_capped(Value gate, Value up, tandem_activation activation, float limit);
  // If only one operand has been cut to the output rows, these two cut the other as well.
  Value add(Value a, Value b);
  Value multiply(Value a, Value b);  // `b` may have one column for each head.
  Value scale(Value x, float factor);
  Value cap(Value x, float limit);  // A soft cap: limit * tanh(x / limit).
  Value clamp(Value x, const Vector& least, const Vector& most);
  // In the rows that the batch gives, these two put the given values in place of x's, and add those
  // from `first_column` on.
  Value insert_given(Value x);
  Value add_given(Value x, int64_t first_column);
  Value concatenate(Value a, Value b);
  Value slice(Value x, int64_t first_column, int64_t columns);

  // These two scale a sum: that of each head's values, and that of the heads with each other.
  Value sum_each_head(Value x, int head_dim, float factor);
  Value sum_heads(Value x, int head_dim, float factor);

  Value route(Value logits, const Routing& routing);
  Value experts(Value x, Value routes, const Experts& experts);

  // Computes the cosines and sines of each row's position, which every layer's rope() shares.
  Value rope_table(const Vector& frequencies, float scale);
  // Each `period` positions take the next of `factors` as a further scale.
  Value rope_table(const Vector& frequencies, float scale, const Vector& factors, int period);
  // Each frequency turns by the one of the row's coordinates that `axes` names.
  Value rope_table_by_axes(const Vector& frequencies, float scale, const Vector& axes);
  // Each `run` positions have the angles of their first.
  Value rope_table_by_runs(const Vector& frequencies, float scale, int run);
  // Heads are as wide as the table, unless `head_dim` says that they are wider.
  Value rope(Value x, Value table, int head_dim = 0);

  // Appends this step's keys and values to their sequences' pages.
  KeySource cache(Value keys, Value values, const tandem_kv_layer& layer);
  Value attention(Value queries, KeySource keys, Mask mask, float scale,
                  const Vector* sinks = nullptr, float cap = 0);
  // Each KV head sees only the blocks that were chosen for it.
  Value attention(Value queries, KeySource keys, const Choice& choice, float scale);

  // These two are for a cache that is read position by position.
  void cache(Value keys, Value values, const tandem_entry_layer& layer);
  Value attention(const EntryQueries& queries, const tandem_entry_layer& layer,
                  const std::optional<Choice>& choice, float scale);

  // Caches an indexer's keys, and chooses `count` of them or of their blocks for each row.
  Choice choose(Value queries, std::optional<Value> head_weights, Value keys,
                const tandem_index_layer& layer, int count);

  // Attends within sequences that are whole in one step, and so need no KV cache.
  Value attention_within(Value queries, Value keys, Value values, int head_dim, Mask mask,
                         float scale, const Vector* distance_biases = nullptr);

  // These advance the sequences' recurrent state.
  Value delta_rule(const DeltaInputs& inputs, const DeltaWeights& weights,
                   const tandem_delta_layer& layer);
  Value causal_convolve(Value x, const CausalConvolution& convolution);
  // Computes after * convolution(before * x).
  Value gated_causal_convolve(Value x, Value before, Value after,
                              const CausalConvolution& convolution);
  Value selective_scan(Value channels, Value steps, Value gates, const ScanWeights& weights,
                       const tandem_scan_layer& layer);

  // These ops work on images. A convolution's window is three by three.
  Value convolve(Value x, const Linear& layer, Stride stride);
  Value group_norm(Value x, const Norm& norm, int groups);
  Value attention(Value queries, Value keys, Value values, int heads, Mask mask);

  // Keeps only the rows whose results the batch asks for.
  Value output_rows(Value x);
  void offer(Capability capability, Value result);
  void tap(Value x) { graph_.taps.push_back(x.id); }

  [[nodiscard]] int64_t width(Value x) const { return info(x).width; }
  [[nodiscard]] Extent extent(Value x) const { return info(x).image; }

  Graph finish() && { return std::move(graph_); }

 private:
  [[nodiscard]] ValueInfo info(Value value) const { return graph_.values[value.id]; }
  Value record(Node node, std::initializer_list<Value> inputs, ValueInfo output);
  Value norm(Value x, const Norm& norm, uint32_t flags);
  Value experts_in_halves(Node whole, Value x, Value routes);
  Value combine(tandem_op_kind kind, Value a, Value b);
  Value convolve_causally(std::initializer_list<Value> inputs,
                          const CausalConvolution& convolution);

  Graph graph_;
};

}  // namespace tandem
