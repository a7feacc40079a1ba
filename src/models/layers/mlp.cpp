#include "models/layers/mlp.h"

namespace tandem {
namespace {

Value narrow(const Scope& layer, const MlpConfig& mlp, Value inner, int64_t width) {
  return layer.linear(inner, mlp.names.down, width, mlp.bias, Role::mlp_values);
}

bool is_fused(const Scope& layer, const MlpConfig& mlp) {
  if (layer.has(mlp.names.gate) || !layer.has(mlp.names.gate_up)) return false;
  ModelBuilder& m = layer.model();
  // GGUF gives a fused matrix the name of the up matrix.
  return !m.is_gguf() ||
         m.tensors().find(layer.stored_name(mlp.names.gate_up) + ".weight")->shape.front() !=
             mlp.size;
}

Module find_half(const Scope& layer, const MlpConfig& mlp, int64_t inputs, Name name, int half) {
  if (!is_fused(layer, mlp)) return layer.module(name, {mlp.size, inputs}, mlp.bias);
  const Module both = layer.module(mlp.names.gate_up, {int64_t{2} * mlp.size, inputs}, mlp.bias);
  return layer.part(both, name.gguf, int64_t{half} * mlp.size, mlp.size);
}

}  // namespace

Value gated_mlp(const Scope& layer, const MlpConfig& mlp, Value h) {
  Value gate = layer.linear(h, find_half(layer, mlp, h.width(), mlp.names.gate, 0));
  if (mlp.limit == 0) gate = h.recorder->activate(gate, mlp.activation);
  const Value up =
      layer.linear(h, find_half(layer, mlp, h.width(), mlp.names.up, 1), Role::mlp_values);
  const Value inner =
      mlp.limit == 0 ? gate * up : h.recorder->gate_capped(gate, up, mlp.activation, mlp.limit);
  return narrow(layer, mlp, inner, h.width());
}

Value plain_mlp(const Scope& layer, const MlpConfig& mlp, Value h) {
  const Value up = layer.linear(h, mlp.names.up, mlp.size, mlp.bias);
  return narrow(layer, mlp, h.recorder->activate(up, mlp.activation), h.width());
}

}  // namespace tandem
