#pragma once

#include "runtime/graph.h"

namespace tandem {

class Recorder;

// A handle to an activation of [rows, width].
struct Value {
  Recorder* recorder;
  ValueId id;
};

Value operator+(Value a, Value b);
Value operator*(Value a, Value b);

struct Linear {
  const Weight* weight;
  const Vector* bias = nullptr;
};

struct Norm {
  const Vector* gain;
  float epsilon;
  const Vector* bias = nullptr;
};

// Which earlier positions a token sees.
struct Mask {
  static Mask causal() { return {TANDEM_MASK_CAUSAL, 0}; }
  // 0 stands for all.
  static Mask last(int positions) {
    return positions > 0 ? Mask{TANDEM_MASK_WINDOW, positions} : causal();
  }

  tandem_mask kind;
  int window;
  bool skips_first = false;  // See TANDEM_SKIP_FIRST.
};

// Keys and values that attention can read.
struct KeySource {
  tandem_key_source kind;
  const tandem_kv_layer* pages;
};

// Writes down a forward pass as plain ops. It computes nothing: fusion, buffers, threads and
// weight formats are decided afterwards.
class Recorder {
 public:
  Value input(int64_t width);
  Value embed_tokens(const Weight& table);
  Value embed_positions(const Weight& table);

  // A norm whose gain is shorter than x normalises each head of that length alone.
  Value rms_norm(Value x, const Norm& norm);
  Value layer_norm(Value x, const Norm& norm);

  Value linear(Value x, const Linear& layer);
  Value activate(Value x, tandem_activation activation);
  Value add(Value a, Value b);
  Value multiply(Value a, Value b);
  Value concatenate(Value a, Value b);

  // The cosines and sines of each row's position, for every layer's rope().
  Value rope_table(const Vector& frequencies, float scale);
  Value rope(Value x, Value table);

  // Appends this step's keys and values to their sequences' pages.
  KeySource cache(Value keys, Value values, const tandem_kv_layer& layer);
  Value attention(Value queries, KeySource keys, Mask mask, float scale);

  // Keeps only the rows whose results the batch asks for.
  Value output_rows(Value x);
  void offer(Capability capability, Value result);
  void tap(Value x) { graph_.taps.push_back(x.id); }

  [[nodiscard]] int64_t width(Value x) const { return info(x).width; }

  Graph finish() && { return std::move(graph_); }

 private:
  [[nodiscard]] ValueInfo info(Value value) const { return graph_.values[value.id]; }
  Value record(Node node, std::initializer_list<Value> inputs, ValueInfo output);
  Value norm(Value x, const Norm& norm, uint32_t flags);
  Value combine(tandem_op_kind kind, Value a, Value b);

  Graph graph_;
};

}  // namespace tandem
